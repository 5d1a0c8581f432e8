"""Naming a Java that Spark cannot work on.

Vendors patch Spark for other Javas, so one is blamed only once Spark has failed to start on it.
"""

import os
import re
import shutil
import subprocess

_OLDEST, _NEWEST = 17, 25  # that Spark's documentation names
CURE = f"install Java {_NEWEST} and set JAVA_HOME to its folder"


def program() -> str | None:
    """The `java` that Spark's launcher would start."""
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=f"{home}/bin" if home else None)


def mismatch(version: str) -> str | None:
    """What is wrong with this version of Java, and the cure."""
    major = int(re.findall(r"\d+", version.removeprefix("1."))[0])
    if _OLDEST <= major <= _NEWEST:
        return None
    return f"Spark runs on Java {_OLDEST} to {_NEWEST}, and this is Java {major}; {CURE}"


def mismatch_at_launch() -> str | None:
    if not (java := program()):
        return None
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d[^"]*)', said)
    return mismatch(version[1]) if version else None
