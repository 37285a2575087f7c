from napari_coseg.models import catalog


def test_accepted_masks_train_a_model_that_is_then_chosen(user, folder, few_scenes):
    user.open(folder)
    correct, train, masks = map(user.widget, ("Correct", "Train", "Masks"))
    user.click(train.train_button)
    assert "No mask is accepted" in train.status.value
    user.click(correct.buttons["Run"])
    user.click(correct.buttons["Accept"])
    train.steps.value = 2
    user.click(train.train_button)
    assert masks.fields.saliency_model.value == "my-model"
    assert not train.plot.pixmap().isNull()
    user.click(correct.buttons["Run"])
    assert user.session.state("refine") == "up to date"


def test_a_cancelled_training_goes_on(user, dataset, few_scenes):
    train = user.widget("Train")
    train.source.value, train.folder.value, train.steps.value = "a folder of groups", dataset, 20
    user.click(train.train_button, wait=False)
    user.qtbot.waitUntil(catalog.network_path("my-model").exists, timeout=120_000)
    user.click(train.cancel_button)
    assert train.status.value == "Cancelled."
    user.click(train.train_button)
    assert "Held-out IoU went from" in train.status.value
