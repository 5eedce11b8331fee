import topawr
from topawr.data.dataset import open_dataset


def test_the_demo_labels_the_realistic_scene_with_the_fitted_reward_and_its_policy_works(demo_result):
    assert open_dataset(str(demo_result.recording.root)).scene == "realistic"
    assert (demo_result.labels.reward, demo_result.labels.signal.verdict) == ("fitted", "follows_task")
    assert (demo_result.graph_labels, demo_result.vlm_labels) == (demo_result.labels, None)
    short, long = demo_result.evaluation, demo_result.long_evaluation
    assert [tally.trials for tally in short.policies] == [3, 3]
    assert short.policies[0].successes + long.policies[0].successes >= 2
    assert "behaviour cloning" in demo_result.summary()
    assert "fitted reward" in demo_result.report.read_text()


def test_a_model_adds_the_vlm_step_and_gives_no_weights(qwen):
    result = topawr.demo("demo", model=qwen, episodes=2, steps=1, trials=1)
    assert (result.vlm_labels.reward, result.vlm_labels.episodes) == ("topreward", [0, 1])
    assert result.labels.reward == "fitted"
    assert "gave no weights" in result.summary()
