import numpy as np
import pytest

from napari_coseg.evaluation.scores import iou
from napari_coseg.settings import OPTIONS, PRESETS

STAGES = {
    "Saliency": "saliency",
    "Superpixels": "superpixels",
    "Side information": "side",
    "Masks": "masks",
    "Refinement": "refine",
}


def choose(control, layer):
    control.native.setCurrentIndex(control.native.findText(layer.name))


def test_each_stage_makes_one_layer_and_every_setting_has_a_control(user, folder):
    user.open(folder)
    tips = {}
    for name, output in STAGES.items():
        widget = user.widget(name)
        for _ in range(2):
            user.click(widget.run_button)
        assert widget.state.value.startswith("The layer is up to date")
        assert np.ptp(user.layer(output).data[2]) > 0
        tips |= {control.name: control.tooltip for control in widget.fields}
    assert len(user.viewer.layers) == 6
    assert all(
        tips[key.replace(".", "_")]
        for key in OPTIONS
        if not key.startswith(("strokes.", "objects."))
    )


def test_widgets_share_their_settings_and_show_what_is_out_of_date(user, folder):
    user.open(folder)
    main, superpixels, side = map(user.widget, ("Co-segment", "Superpixels", "Side information"))
    user.click(side.run_button)
    superpixels.fields.superpixels_size.slider.value = 50
    assert side.state.value == "The layer is out of date."
    assert main.mask.preset.value == "custom"
    main.mask.preset.value = "default"
    assert superpixels.fields.superpixels_size.entry.value == PRESETS["default"].superpixels.size
    assert user.session.state("side") == "up to date"


def test_mvsgc_shows_the_clustering_and_follows_its_sliders(user, folder, backbone_runs):
    user.open(folder)
    widget = user.widget("Masks")
    widget.fields.masks_method.entry.value = "mvsgc"
    user.click(widget.run_button)
    before, weights, runs = (
        np.asarray(user.layer("masks").data),
        widget.plot.fit[1].weights,
        len(backbone_runs),
    )
    widget.fields.mvsgc_lam.slider.value = -1
    user.wait()
    assert user.session.settings.mvsgc.lam == 0
    assert iou(np.asarray(user.layer("masks").data) > 0, before > 0) < 98
    widget.fields.mvsgc_gamma.slider.value = 1
    user.wait()
    assert widget.plot.fit[1].weights.max() > weights.max() + 0.1
    assert widget.plot.grab().toImage() != type(widget.plot)().grab().toImage()
    assert len(backbone_runs) == runs


def test_paint_on_side_information_is_honoured_and_survives_a_threshold(user, folder):
    user.open(folder)
    user.session.change({"masks.method": "mvsgc"})
    user.click(user.widget("Masks").run_button)
    widget = user.widget("Side information")
    user.click(widget.run_button)
    side = user.layer("side")
    assert not user.layer("masks").data[0, 190, 40]
    side.mode, side.selected_label = "paint", 2
    user.drag((190, 30), (190, 50))
    assert user.layer("masks").data[0, 190, 40]
    missing = np.count_nonzero(np.asarray(side.data) == 0)
    widget.fields.side_foreground.slider.value = 99
    user.wait()
    assert np.count_nonzero(np.asarray(side.data) == 0) > missing
    assert (side.data[0, 190, 40], user.layer("masks").data[0, 190, 40]) == (2, 1)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("Saliency", "saliency"), ("Side information", "side"), ("Refinement", "coarse")],
)
def test_a_users_layer_stands_in(user, discs, name, kind):
    user.viewer.add_image(np.stack(discs[0]))
    field = ~np.stack(discs[1])
    if kind == "saliency":
        own = user.viewer.add_image(field * 1000.0, name="own")
    else:
        own = user.viewer.add_labels(field + np.uint8(kind == "side"), name="own")
    user.session.change({"masks.method": "mvsgc"})
    choose(user.widget(name).fields[kind], own)
    user.click(user.widget("Co-segment").run_button)
    assert iou(np.asarray(user.layer("refine").data) > 0, field) > 95
    own.data = own.data[::-1]
    assert user.session.state("refine") == "out of date"


def test_own_superpixels_stand_in(user, discs):
    user.viewer.add_image(np.stack(discs[0]))
    own = user.viewer.add_labels(np.stack(discs[1]) * 700 + 5, name="own")
    user.session.change({"masks.method": "mvsgc"})
    choose(user.widget("Superpixels").fields["superpixels"], own)
    user.click(user.widget("Masks").run_button)
    np.testing.assert_array_equal(user.layer("masks").data, discs[1])


def test_the_depth_sample_lowers_the_saliency(user):
    _, disparity = user.viewer.open_sample("napari-coseg", "motorcycle_with_depth")
    widget = user.widget("Saliency")
    user.click(widget.run_button)
    plain = np.asarray(user.layer("saliency").data)
    choose(widget.fields["depth"], disparity)
    user.click(widget.run_button)
    with_depth = np.asarray(user.layer("saliency").data)
    assert 0.9 * plain.sum() < with_depth.sum() < plain.sum()


def test_bad_input_names_its_cause(user, discs):
    user.viewer.add_image(np.stack(discs[0]))
    saliency, side, masks = map(user.widget, ("Saliency", "Side information", "Masks"))
    side.fields.side_background.slider.value = 90
    assert "above the foreground threshold" in side.status.value
    assert side.fields.side_background.entry.value == 0.3
    for tick in masks.fields.views_use.ticks.values():
        tick.value = False
    assert "none is chosen" in masks.status.value
    for shape, message in [((4, 9, 9), "has shape (4, 9, 9)"), ((4, 120, 160), "no foreground")]:
        choose(saliency.fields["saliency"], user.viewer.add_image(np.zeros(shape)))
        user.click(masks.run_button)
        assert message in masks.status.value
