import pytest

from invcheck_java.index.builds import Builds


def pom(artifact, body="", parent=("acme", "all", "1")):
    above = "<parent><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></parent>".format(*parent)
    start = '<?xml version="1.0" encoding="GBK"?><project xmlns="http://maven.apache.org/POM/4.0.0">'
    return f"{start}{above}<groupId>acme</groupId><artifactId>{artifact}</artifactId>{body}</project>"


def needs(*coordinates, more=""):
    parts = (each.split(":") for each in coordinates)
    each = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId>" + more + "</dependency>"
    return f"<dependencies>{''.join(each.format(*part) for part in parts)}</dependencies>"


MANAGED = f"<dependencyManagement>{needs('org.jooq:jooq', more='<version>${{jooq}}</version>')}</dependencyManagement>"
MAVEN = {
    "pom.xml": pom(
        "all",
        f"<properties><jooq>3.19.1</jooq></properties>{MANAGED}",
        ("org.springframework.boot", "spring-boot-starter-parent", "2.7.18"),
    ),
    "order/pom.xml": pom("order", needs("${project.groupId}:data") + f"<!-- {needs('org.acme:gone')} -->"),
    "lib/data/pom.xml": pom("data", needs("org.jooq:jooq") + needs("com.h2database:h2", more="<scope>test</scope>")),
    "stock/pom.xml": pom("stock"),
}
GROOVY = {
    "settings.gradle": "include 'order',\n  'stock'\ninclude ':data'\nproject(':data').projectDir = file('lib/data')",
    "gradle.properties": "jooqVersion=3.19.1",
    "build.gradle": """plugins { id 'org.springframework.boot' version '2.7.18' apply false }
        project(':data') { dependencies {
            api "org.jooq:jooq:${jooqVersion}"
            testImplementation 'com.h2database:h2'
        } }""",
    "order/build.gradle": "dependencies {\n implementation project(':data')\n // implementation 'org.acme:gone'\n}",
}
KOTLIN = {
    "settings.gradle.kts": 'include(":order", ":stock", ":lib:data")',
    "gradle/libs.versions.toml": """[versions]\nboot = "2.7.18"\njooq = "3.19.1"
        [libraries]\njooq-core = { module = "org.jooq:jooq", version.ref = "jooq" }
        [bundles]\nsql = ["jooq-core"]
        [plugins]\nspring-boot = { id = "org.springframework.boot", version.ref = "boot" }""",
    "buildSrc/src/main/kotlin/acme.sql.gradle.kts": "dependencies { implementation(libs.bundles.sql) }",
    "order/build.gradle.kts": """plugins { alias(libs.plugins.spring.boot) }
        dependencies { implementation(projects.lib.data) }""",
    "lib/data/build.gradle.kts": 'plugins { id("acme.sql") }\ndependencies { testRuntimeOnly("com.h2database:h2") }',
}


@pytest.mark.parametrize("files", [MAVEN, GROOVY, KOTLIN], ids=["maven", "groovy", "kotlin"])
def test_one_build_in_each_language(files):
    builds = Builds(files)
    order = builds.class_path(["order/src/main/java/App.java"])
    assert [module.folder for module in order.modules] == ["order", "lib/data"]
    assert [library.artifact for library in order.libraries] == ["jooq"]
    assert (order.boot_version, order.version("org.jooq:*"), order.has("jo*")) == ((2, 7, 18), (3, 19, 1), True)
    assert not builds.class_path(["stock"]).has("jooq")


def test_files_that_no_tool_would_build_say_nothing():
    builds = Builds({"pom.xml": "<project>", "a/build.gradle": "subprojects {", "a/gradle/libs.versions.toml": "["})
    assert (builds.class_path(["App.java"]).modules, builds.class_path(["a"]).libraries) == ((), ())
