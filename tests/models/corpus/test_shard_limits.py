import tarfile
from pathlib import Path

import pytest

from bench import BenchError
from bench.models.corpus import discovery


def test_shard_member_above_the_size_limit_is_rejected():
    member = tarfile.TarInfo("a.jpg")
    member.size = discovery.MAX_MEMBER_BYTES + 1
    Path("shard.tar").write_bytes(member.tobuf())
    with pytest.raises(BenchError, match=r"a\.jpg is larger than the limit of 256 MB"):
        list(discovery.iterate_photos(Path()))
