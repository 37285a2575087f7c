from PIL import Image
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog
from test_walk_throughs import check_fits


def test_cutouts_are_cropped_and_laid_on_a_colour(user, widget, tmp_path, answer, monkeypatch):
    step = user.widget("Export").export
    assert not any(row.visible for row in step.cutout.rows)
    step.format.value = "cutouts"
    step.cutout.crop.value = True
    step.cutout.margin.value = 300
    step.cutout.background.value = "blurple"
    user.export("cutouts", tmp_path / "cut", answer)
    assert not (tmp_path / "cut").exists()
    check_fits(user, widget, "bad colour")

    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("navy"))
    user.click(step.cutout.picker)
    user.export("cutouts", tmp_path / "cut", answer)
    check_fits(user, widget, "cutouts")
    with Image.open(tmp_path / "cut/a1.png") as cutout:
        assert cutout.getpixel((0, 0)) == (0, 0, 128) and cutout.width > 600

    user.export("png", tmp_path / "masks", answer)
    assert (tmp_path / "masks/a1.png").exists()
