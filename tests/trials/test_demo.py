import topawr


def test_a_model_adds_the_vlm_step_and_gives_no_weights(qwen):
    result = topawr.demo("demo", model=qwen, episodes=2, steps=1, trials=1)
    assert (result.vlm_labels.reward, result.vlm_labels.episodes) == ("topreward", [0, 1])
    assert result.labels.reward == "fitted"
    assert "gave no weights" in result.summary()
