from napari_coseg.ui import review


def test_one_click_restores_a_stranger_and_a_project_keeps_that(
    new_user, stranger_folder, tmp_path
):
    user, other = new_user(), new_user()
    user.open(stranger_folder)
    correct = user.widget("Correct")
    user.click(correct.buttons["Run"])
    user.session.workspace.go_to(6)
    assert (user.states()[6], correct.buttons["Absent"].text) == (
        "stranger",
        "Present",
    )
    assert not user.layer("refine").data[6].any()
    user.click(correct.buttons["Absent"])
    restored = user.layer("refine").data[6].copy()
    assert restored.any() and user.states()[6] == "changed"

    correct.saver.save(tmp_path / "work.coseg")
    user.wait()
    again = other.widget("Correct")
    again.saver.open(tmp_path / "work.coseg")
    other.click(again.buttons["Run"])
    assert (other.layer("refine").data[6] == restored).all()


def test_a_suspect_is_the_first_to_review(new_user, stranger_folder):
    user = new_user()
    user.open(stranger_folder)
    correct = user.widget("Correct")
    user.session.change({"masks.empty_strangers": False})
    user.click(correct.buttons["Run"])
    assert user.states()[6] == "suspect" and user.layer("refine").data[6].any()
    assert review.most_doubtful(user.session.workspace, set()) == 6
