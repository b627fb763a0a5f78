import pytest

from invcheck_java.index.properties import read_properties

YAML = "a:\n  max-size: 1 # a comment\n  built: @project.version@\n"


def read(**files):
    texts = {name.replace("_", ".").replace("S", "/").replace("D", "-"): text for name, text in files.items()}
    return read_properties(texts, [path for path in texts if "/" not in path], ())


@pytest.mark.parametrize(
    "files",
    [
        {"application_yml": YAML},
        {"application_yaml": YAML.replace("\n", "\r\n")},
        {"application_yml": "base: &b\n  maxSize: 1\na:\n  <<: *b"},
        {"application_properties": "# a.max-size=2\r\n  a.max_size : \\\r\n  1  \r\n"},
        {"application_properties": "a.maxSize=${b}\nb=${MISSING:${c:1}}"},
        {"application_properties": "a.max-size=1", "application_yml": "a.max-size: 2"},
        {"application_yml": "spring.profiles.active: x\na.max-size: 2", "applicationDx_yml": YAML},
        {"application_yml": YAML, "applicationDx_yml": "a.max-size: 2"},
        {"application_yml": "spring.config.import: optional:classpath:more.yml", "more_yml": YAML},
        {"bootstrap_yml": "spring.application.name: shop\na.max-size: 2", "configSshop_yml": YAML},
    ],
)
def test_the_ways_to_set_a_property(files):
    assert read(**files).get("a.max-size") == "1"


def test_a_key_of_an_inactive_profile_counts_only_without_a_default():
    properties = read(applicationDx_yml=YAML)
    assert (properties.resolve("${a.max-size}"), properties.resolve("${a.max-size:2}")) == ("1", "2")


def test_a_property_that_refers_to_itself_is_unknown():
    assert read(application_properties="a=${a}x").get("a") is None


def test_a_broken_file_is_named_and_defaults_are_not_trusted():
    properties = read(application_yml="a: 1\nb: [1\nc: 2")
    assert [(each.span.path, each.span.line) for each in properties.problems] == [("application.yml", 3)]
    assert properties.resolve("${a:5}") is None


def test_aliases_cannot_multiply_without_end():
    levels = "".join(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]\n" for n in range(12))
    assert read(application_yml=f"l0: &l0 x\n{levels}").get("l1[8]") == "x"
