"""Jars from Maven Central, for the tests that need a server or a connector."""

import fcntl
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>test</groupId><artifactId>test</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)
_CENTRAL_ALONE = """<ivysettings><settings defaultResolver="central"/>
<resolvers><ibiblio name="central" m2compatible="true"/></resolvers></ivysettings>"""


def maven(folder, *arguments):
    """One at a time, because Maven does not lock its repository."""
    with open(Path(tempfile.gettempdir(), f"mfi-maven-{os.getuid()}.lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["mvn", "-B", "-q", *arguments], cwd=folder, check=True)


@cache
def classpath(*coordinates):
    """The jars of each `group:artifact:version`, with those that they need."""
    with tempfile.TemporaryDirectory() as folder:
        wanted = "".join(_DEPENDENCY.format(*each.split(":")) for each in coordinates)
        Path(folder, "pom.xml").write_text(_POM.format(wanted))
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
        maven(folder, goal, "-Dmdep.outputFile=jars")
        return [Path(jar) for jar in Path(folder, "jars").read_text().split(os.pathsep)]


def ivy_settings(folder):
    """A file for `spark.jars.ivySettings`, under which Spark asks no repository but Central."""
    path = Path(folder, "ivysettings.xml")
    path.write_text(_CENTRAL_ALONE)
    return path
