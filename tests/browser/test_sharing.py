import time
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

pytest_plugins = ["tests.rigs.public"]
pytestmark = pytest.mark.browser


def tab(page, title):
    return page.get_by_role("tab", name=title)


def status_in(page, url, method="GET"):
    return page.evaluate("async ([url, method]) => (await fetch(url, {method})).status", [url, method])


def test_a_link_made_in_the_dialog_shows_that_view_and_nothing_else(public, browser, page):
    results = f"{public.url}/results?id={public.comparison.id}"
    page.goto(f"{results}&threshold=0.6&picture=2")
    page.get_by_label("Access token").fill("wrong")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    page.get_by_label("Access token").fill(public.token)
    page.get_by_role("button", name="Sign in").click()
    owners_image = page.get_by_alt_text("The picture with").first.get_attribute("src").rpartition("/media/")[2]
    assert public.token not in str(page.context.cookies())
    assert "trtdiff-" not in page.evaluate("document.cookie")

    tab(page, "Scores").click()
    page.wait_for_url("**view=Scores**")
    page.get_by_role("button", name="Share").click()
    expect(page.get_by_role("dialog")).to_contain_text("NVIDIA cannot open the link")
    expect(page.get_by_role("dialog")).to_contain_text("✗ The model shapes-detector.onnx")
    page.get_by_role("button", name="Create link").click()
    link = page.get_by_role("dialog").locator("code").inner_text()
    assert link.startswith(f"{public.url}/share/")

    with browser.new_context() as context:
        holder, asked = context.new_page(), []
        holder.on("request", lambda request: asked.append(request.url))
        holder.goto(link)
        expect(tab(holder, "Scores")).to_have_attribute("aria-selected", "true")
        expect(holder.get_by_role("slider")).to_have_value("0.6")
        tab(holder, "Detections").click()
        image = holder.get_by_alt_text("The picture with").first
        expect(image).not_to_have_js_property("naturalWidth", 0)
        assert "picture=2" in holder.url
        assert owners_image not in image.get_attribute("src")
        assert all(url.startswith((link, "data:", "blob:")) for url in asked)
        for name in "History", "Runners", "New comparison":
            expect(holder.get_by_role("link", name=name)).to_have_count(0)
        expect(holder.get_by_role("button", name="Share")).to_have_count(0)

        api = f"api/comparisons/{public.comparison.id}"
        for path in "", "history", api, f"{api}/model", f"media/{owners_image}", "_stcore/metrics", "files/model":
            assert status_in(holder, f"{public.url}/{path}") == 401, path
        for path in "history", "results", api, f"media/{owners_image}", "_stcore/metrics", "files/model":
            assert status_in(holder, f"{link}/{path}") == 403, path
        assert status_in(holder, f"{link}/_stcore/upload_file/a/b", "PUT") == 403
        assert status_in(holder, image.get_attribute("src")) == 200
        holder.reload()
        expect(image).to_be_visible()

        page.get_by_role("button", name="Revoke").first.click()
        expect(page.get_by_role("dialog").locator("code")).to_have_count(0)
        assert status_in(holder, image.get_attribute("src")) == 404
        holder.locator("[data-cell]").first.click()
        expect(holder.get_by_role("alert")).to_contain_text("was revoked")
        expect(tab(holder, "Scores")).to_have_count(0)
        assert holder.goto(link).status == 404
        holder.goto(results)
        expect(holder.get_by_role("heading", name="Sign in")).to_be_visible()
    assert [path for path in public.proxy.strays if path != "/favicon.ico"] == []


def test_a_link_ignores_another_id_and_names_no_server_path(public, page):
    other = public.bench.create(public.comparison.model, pictures=public.pictures, runners=["ort"], name="private")
    frames = []
    page.on("websocket", lambda socket: socket.on("framereceived", frames.append))
    page.goto(f"{public.link()['url']}?id={other.id}&view=Environment")
    expect(page.get_by_role("heading", name="shapes-detector.onnx")).to_be_visible()
    expect(tab(page, "Environment")).to_have_attribute("aria-selected", "true")
    sent = b"".join(frames)
    assert b"shapes-detector.onnx" in sent
    assert str(public.bench.path).encode() not in sent
    assert b"shell.py" not in sent


def test_an_expired_link_is_refused(public, page):
    link = public.link(expires="1s")
    time.sleep(max(0, link["expires_at"] - time.time()))
    assert page.goto(link["url"]).status == 404
    expect(page.get_by_text("This link has expired")).to_be_visible()
    assert httpx.get(f"{link['url']}/files/export/csv").status_code == 404


def test_the_provider_signs_in_only_those_on_the_list(public, page):
    api = f"{public.url}/api/comparisons"
    for claims, problem in [
        ({"email": "guest@elsewhere.example"}, "guest@elsewhere.example is not on"),
        ({"email": "claimed@team.example", "email_verified": False}, "no verified e-mail address"),
    ]:
        public.provider.claims = claims
        page.goto(f"{public.url}/history")
        page.get_by_role("link", name="Sign in with").click()
        expect(page.get_by_role("alert")).to_contain_text(problem)
        assert page.request.get(api).status == 401

    public.provider.claims = {"email": "Engineer@Team.example", "email_verified": True}
    page.goto(f"{public.url}/history")
    page.get_by_role("link", name="Sign in with").click()
    expect(page.get_by_text("shapes-detector.onnx").first).to_be_visible()
    assert urlsplit(page.url).path == "/tools/trtdiff/history"
    assert page.request.get(api).status == 200
