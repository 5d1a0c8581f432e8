"""INPUT and OUTPUT on s3a://, served by SeaweedFS on loopback."""

import json
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pyspark
import pytest
from pyarrow import fs

from tests import oracle
from tests.jobs import MFI, QUICK, window
from tests.maven import classpath
from tests.operations.processes import family, free_ports, kill, running, wait_for

pytestmark = pytest.mark.servers

KEY, SECRET, REGION = "test-key", "test-secret-of-this-server", "us-east-1"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweed")
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{s}.port{p}" for s in ("master", "volume", "filer", "s3") for p in ("", ".grpc")]
    options = dict(zip(names, free_ports(len(names)), strict=True)) | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 50,
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.ip.bind": "127.0.0.1",
        "s3.port.iceberg": 0,
        "s3.localSocket": folder / "s3.sock",
        "filer.localSocket": folder / "filer.sock",
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
    log = folder / "log"
    with log.open("w") as out, running(command, cwd=folder, stdout=out, stderr=out) as server:
        wait_for(lambda: options["s3.port"] in [c.laddr.port for c in server.net_connections()])
        assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
        yield f"http://127.0.0.1:{options['s3.port']}"


@pytest.fixture(scope="module")
def s3(endpoint):
    client = fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region=REGION,
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )
    client.create_dir("shop")
    return client


@pytest.fixture(scope="module")
def conf(endpoint):
    [client] = Path(pyspark.__file__).parent.glob("jars/hadoop-client-api-*.jar")
    jars = classpath(f"org.apache.hadoop:hadoop-aws:{client.stem.rpartition('-')[2]}")
    s3a = {
        "endpoint": endpoint,
        "endpoint.region": REGION,
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": KEY,
        "secret.key": SECRET,
    }
    properties = [f"--conf=spark.hadoop.fs.s3a.{key}={value}" for key, value in s3a.items()]
    return [*QUICK, f"--conf=spark.driver.extraClassPath={':'.join(map(str, jars))}", *properties]


def upload(s3, numbers):
    for number in numbers:
        with s3.open_output_stream(f"shop/in/{number}.dat") as file:
            file.write("".join(" ".join(basket) + "\n" for basket in window(number)).encode())


def finished(s3):
    """{number: itemsets}, as an outside reader that waits for _SUCCESS finds them."""
    listed = s3.get_file_info(fs.FileSelector("shop/out/snapshots", True, recursive=True))
    folders = [Path(info.path).parent for info in listed if info.base_name == "_SUCCESS"]
    return {
        int(folder.name.split("=")[1]): oracle.as_dict(pq.read_table(str(folder), filesystem=s3))
        for folder in folders
    }


def test_a_killed_job_goes_on_and_a_second_one_is_refused(s3, conf):
    options = ["--min-support=10%", "--files-per-window=1", *conf]
    command = [*MFI, "run", "s3a://shop/in", "s3a://shop/out", *options]
    expected = {
        count: oracle.frequent([b for number in range(count) for b in window(number)], 0.1)
        for count in range(1, 5)
    }

    def watch(until):
        assert finished(s3).items() <= expected.items()
        return until()

    upload(s3, [0])
    with running([*command, "--follow"]) as job:
        wait_for(lambda: watch(lambda: finished(s3) or job.poll()))
        second = subprocess.run(command, capture_output=True, text=True)
        assert second.returncode == 2 and "another job is writing" in second.stderr
        upload(s3, [1, 2, 3])
        wait_for(lambda: watch(lambda: 2 in finished(s3) or job.poll()))
        kill(family(job))
    with running(command) as job:
        wait_for(lambda: watch(lambda: job.poll() is not None))
    assert job.returncode == 0
    assert finished(s3) == expected

    shown = subprocess.check_output([*MFI, "show", "s3a://shop/out", "--json", *conf], text=True)
    rows = [json.loads(line) for line in shown.splitlines()]
    assert {tuple(row["items"]): row["count"] for row in rows} == expected[4]
    stored = s3.get_file_info(fs.FileSelector("shop/out", recursive=True))
    files = [s3.open_input_stream(info.path).read() for info in stored if info.is_file]
    assert not any(SECRET.encode() in data for data in files)
