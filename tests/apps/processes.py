"""Runs an app in a real process. Each is forked from one that has already imported TensorFlow."""

import gc
import multiprocessing
import os
import signal
import sys

import tensorflow as tf

from nli_apps import cli
from nli_layers import tasks
from tests.apps.running import SETTINGS

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["nli_apps.snli", "nli_apps.autosum"])


class AppProcess:
    """It has TensorFlow's usual threads, sees no GPU, and draws no report."""

    def __init__(self, app, arguments, folder, cpu_devices=1, **environment):
        folder.mkdir(exist_ok=True)
        self._log = folder.with_suffix(".log")
        given = (app, list(map(str, arguments)), folder, self._log, cpu_devices, environment)
        self._process = FORKS.Process(target=_run, args=given, daemon=True)
        self._process.start()
        self.is_alive = self._process.is_alive

    def send(self, number):
        os.kill(self._process.pid, number)

    def finish(self):
        """The exit status and the messages."""
        self._process.join(timeout=600)
        self._process.kill()
        return self._process.exitcode, self._log.read_text("utf-8")


def _run(app, arguments, folder, log, cpu_devices, environment):
    os.chdir(folder)
    os.environ.update(environment, CUDA_VISIBLE_DEVICES="")
    del os.environ["TF_NUM_INTRAOP_THREADS"], os.environ["TF_NUM_INTEROP_THREADS"]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.freeze()
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if cpu_devices > 1:
        [cpu] = tf.config.list_physical_devices("CPU")
        devices = [tf.config.LogicalDeviceConfiguration()] * cpu_devices
        tf.config.set_logical_device_configuration(cpu, devices)
    tasks.assess.write_report = lambda *_: None
    tasks.PairClassifier.heat_maps = tasks.Summarizer.heat_maps = lambda *_: []
    sys.argv = [app, *arguments]
    cli.main(SETTINGS[app])
