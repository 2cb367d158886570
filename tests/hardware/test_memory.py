import platform
import subprocess
import sys

import pytest

# In a process of its own, where no other thread allocates.
GAPS = """
from jaxkd.hardware import memory
memory.keep_freed_memory()
libc, size = memory._libc, 100_000
with memory.compiling():
    blocks = [libc.malloc(size) for _ in range(200)]
    for place in blocks[::2]:
        libc.free(place)

def reused():
    return sum(any(gap <= place < gap + size for gap in blocks[::2]) for place in map(libc.malloc, [8192] * 300))

print(reused())
with memory.compiling():
    print(reused())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is tuned")
def test_gaps_in_the_heap_are_taken_up_until_the_next_compilation():
    printed = subprocess.run([sys.executable, "-c", GAPS], capture_output=True, text=True, check=True).stdout
    after, during_the_next = map(int, printed.split())
    assert after == 0 < during_the_next
