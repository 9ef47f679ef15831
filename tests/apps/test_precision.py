import statistics

import pytest

from nli_apps import autosum, command_line, snli
from nli_apps.autosum_workflow import AutosumWorkflow
from nli_apps.snli_workflow import SnliWorkflow
from nli_layers.training.run_folder import RunFolder
from tests.shipped import sample

SHARED = ["--train_data=-", "--units=8", "--embedding_width=8", "--dropout=0", "--batch_size=6"]
OWN = {
    snli: ["--architecture=attention", "--head_dropout=0", "--head_units=16", "--min_count=1"],
    autosum: ["--attention_units=8", "--question_characters=10", "--answer_characters=30"],
}


@pytest.mark.parametrize(("app", "kind"), [(snli, SnliWorkflow), (autosum, AutosumWorkflow)])
def test_both_mixed_policies_train_to_the_float32_loss(app, kind, tmp_path):
    arguments = [*SHARED, *OWN[app], "--epochs=10", "--learning_rate=0.01"]
    workflow = kind(command_line.parse(app.define_flags(), "", arguments))
    [rows] = workflow.read_training([sample(kind.task_class.name, "train")])

    def losses(precision):
        trainer = workflow.trainer(rows[:36], [], RunFolder(tmp_path), precision)
        assert trainer.objective.model.dtype_policy.name == precision
        each = [trainer.train_on(batch, epoch)["loss"] for epoch, batch in trainer.batches()]
        return statistics.fmean(each[:6]), statistics.fmean(each[-6:])

    first, last = losses("float32")
    assert last < 0.8 * first
    for precision in ("mixed_float16", "mixed_bfloat16"):
        assert losses(precision)[1] == pytest.approx(last, abs=0.1 * (first - last))
