<!-- The harness fills in the version and the dependencies, and asks Maven for the class path. Nothing is built. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>org.springframework.boot</groupId>
    <artifactId>spring-boot-starter-parent</artifactId>
    <version>$boot</version>
    <relativePath/>
  </parent>
  <groupId>invcheck</groupId>
  <artifactId>harness</artifactId>
  <dependencies>$dependencies</dependencies>
</project>
