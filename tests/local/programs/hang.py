"""Has the last rank hang once, before step 26, and says where each attempt begins."""

import os
import time

_has_begun = False


def before_step(number):
    global _has_begun
    attempt = os.environ["GANGKEEPER_ATTEMPT"]
    if not _has_begun:
        _has_begun = True
        print(f"first step of attempt {attempt} is {number}")
    if (number, attempt, os.environ["RANK"]) == (26, "0", "1"):
        time.sleep(3600)
