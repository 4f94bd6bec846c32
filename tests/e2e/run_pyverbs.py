"""Runs rdma-core's pyverbs suite, unchanged, with a process for each test.

Usage: run_pyverbs.py FOLDER DEVICE GID_INDEX

Prints a line for each test: pass, skip or fail, its name and the reason, between tabs. With
PYVERBS_FILTER in the environment, only tests whose names match that regular expression run.
"""

import os
import random
import re
import signal
import sys
import unittest

TIME_LIMIT = 120


def flatten(suite):
    for item in suite:
        if isinstance(item, unittest.TestSuite):
            yield from flatten(item)
        else:
            yield item


def report(outcome, test, reason=""):
    name = test.id().removeprefix("tests.")
    print(outcome, name, " ".join(reason.split()), sep="\t", flush=True)


def run(test):
    # Some tests draw flags at random, and skip if the device refuses them.
    random.seed(test.id())
    result = unittest.TestResult()
    test.run(result)
    problems = result.errors + result.failures
    if problems:
        print(problems[0][1], file=sys.stderr, flush=True)
        report("fail", test, problems[0][1].strip().splitlines()[-1])
    elif result.skipped:
        report("skip", test, str(result.skipped[0][1]))
    else:
        report("pass", test)


def main():
    folder, device, gid_index = sys.argv[1:]
    sys.path[:0] = [os.path.dirname(folder), folder]
    sys.argv[1:] = ["--dev", device, "--gid", gid_index]
    package = __import__("tests")
    package.parser.parse_args()
    for test in flatten(unittest.defaultTestLoader.loadTestsFromModule(package)):
        if not re.search(os.environ.get("PYVERBS_FILTER", ""), test.id()):
            continue
        child = os.fork()
        if child == 0:
            signal.alarm(TIME_LIMIT)
            run(test)
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        if status:
            report("fail", test, f"ended with {os.waitstatus_to_exitcode(status)}")


main()
