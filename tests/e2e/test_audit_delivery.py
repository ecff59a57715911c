"""The audit log accounts for every generation, whatever happens to its writer or its reader."""

import json
import os
import signal
import subprocess
import threading
import time

import pytest

from lab import bulk, objects, until

pytestmark = pytest.mark.sluice_only

IP = "10.96.0.50"
LOST = "sluice_audit_lost_records_total"
ENDPOINTS = 8000


def write_turn(w, turn):
    """Replace every endpoint of a large Service."""
    first = turn % 2 * ENDPOINTS
    w.write_manifest("large.json", objects.node(w.n1),
                     *bulk.large_service("large", IP, range(first, first + ENDPOINTS)))


def commit_turn(w, turn):
    generation = w.proxy.metric("sluice_generation")
    write_turn(w, turn)
    w.proxy.metric("sluice_generation", lambda now: now > generation)


def start_with_a_pipe(w, *flags):
    w.write_manifest("large.json", objects.node(w.n1))
    w.start(*flags, stdout=subprocess.PIPE)
    w.cleanup.callback(w.proxy.process.stdout.close)
    w.proxy.metric("sluice_ready")
    return w.proxy.process.stdout


def drain(pipe):
    """A list that fills with the pipe's records."""
    records = []
    threading.Thread(target=lambda: records.extend(map(json.loads, pipe)), daemon=True).start()
    return records


def test_every_generation_is_recorded_with_its_cause(w):
    s = w.service([w.a])
    w.barrier()
    w.endpoints(s.name, [w.d])
    w.restart()
    commits = w.proxy.audit("commit")
    assert [(c["parent"], c["generation"]) for c in commits] \
        == [(n, n + 1) for n in range(len(commits))]
    w.endpoints(s.name, [w.c])
    version = w.lab.api("GET", f"{objects.SLICES}/{s.name}-0")["metadata"]["resourceVersion"]

    def commit():
        return next((c for c in w.proxy.audit("commit")
                     if f"+endpoints {s.ip}:80/tcp #0 {w.c.ip}:8080" in c["changes"]), None)
    assert {"kind": "EndpointSlice", "object": f"default/{s.name}-0", "resourceVersion": version} \
        in until(commit, 20, "the change is recorded")["causes"]


def test_a_stalled_reader_stalls_no_commit_and_the_loss_is_marked(offline):
    w = offline
    pipe = start_with_a_pipe(w, "--audit=full")
    for turn in range(100):
        commit_turn(w, turn)
        if w.proxy.metrics()[LOST]:
            break
    commit_turn(w, turn + 1)
    assert w.proxy.metric(LOST)
    records = drain(pipe)

    def marked():
        return sum(record["records"] for record in list(records) if record["event"] == "lost")
    until(marked, 20, "the loss is marked")
    w.proxy.metric(LOST, lambda counted: counted == marked())


def test_a_vanished_reader_stalls_no_commit(offline):
    w = offline
    start_with_a_pipe(w).close()
    for turn in range(3):
        commit_turn(w, turn)
    w.proxy.metric(LOST)
    w.proxy.assert_running()


def test_strict_auditing_makes_commits_wait_for_the_reader(offline):
    w = offline
    pipe = start_with_a_pipe(w, "--audit=full", "--audit-strict")
    write_turn(w, 0)  # its changes are far more than a pipe holds
    time.sleep(2)
    assert not w.elements()["endpoints"]
    records = drain(pipe)
    until(lambda: w.elements()["endpoints"], 20, "the commit follows its records")
    until(lambda: sum(change.startswith("+endpoints") for record in list(records)
                      if record["event"] == "changes" for change in record["changes"]) == ENDPOINTS,
          20, "every change is recorded")
    assert not any(record["event"] == "lost" for record in list(records))


def test_a_kill_in_mid_commit_leaves_no_change_unaccounted_for(offline):
    """What a start finds in the kernel is always something that an earlier intent announced."""
    w, caught = offline, 0
    for turn in range(20):
        pipe = start_with_a_pipe(w)
        applier, records = w.proxy.pid("applier"), []
        write_turn(w, turn)
        for record in map(json.loads, pipe):
            records.append(record)
            if record["event"] == "intent" and record["added"] >= ENDPOINTS:
                time.sleep(0.002 * (turn + 1))
                os.kill(applier, signal.SIGKILL)
        assert w.proxy.process.wait(20) != 0
        landed = bool(w.elements()["endpoints"])

        known = len(w.proxy.audit("found"))
        w.start()
        found = w.proxy.audited("found", after=known)[0]
        w.proxy.stop()
        intents = [r for r in records if r["event"] == "intent"]
        assert found["generation"] == intents[-1]["generation" if landed else "parent"]
        if landed:
            assert found["digest"] == intents[-1]["digest"]
            caught += records[-1]["event"] == "intent"
        if caught:
            return
    pytest.fail("no kill fell between a commit and its record")
