from app.views.viewer import Selection


def show(selection: Selection) -> None:
    pass
