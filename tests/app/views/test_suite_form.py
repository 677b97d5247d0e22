from streamlit.testing.v1 import AppTest

from tests.rigs.bundles import imported_without_files


def suite_page():
    from app.views import suite_form
    from core.home import Home

    suite_form.show(Home())


def test_a_comparison_without_its_model_is_not_offered(page_home):
    imported_without_files(page_home)
    page = AppTest.from_function(suite_page, default_timeout=90).run()
    assert not page.multiselect and "Make a comparison for each of your models first." in page.info[0].value
