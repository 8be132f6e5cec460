"""The page at `/`, in the system's Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from slgan_mt.tagging.page import DOUBTFUL

from servers import serving
from taggers import LABELS, random_tagger

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = '</textarea><script>document.title="run"</script><img src=/x onerror=alert(1)> &amp; {{ 7*7 }}'
TEXT = f"\n小王明天去杭州😀。\n\n1+1=2%。\n\n{MARKUP}"
TOKEN = "a-token-of-some-length"


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_a_pasted_text_comes_back_as_its_sentences_and_stays_text():
    tagger = random_tagger({"ws": "ws", "pos": "pos", "ner": "ner"}, labels=LABELS | {"ner": ['"><b>', "PER"]})
    result, requests = tagger(TEXT), []
    with serving(tagger, token=TOKEN) as client, sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[offline])
        page = browser.new_page(http_credentials={"username": "", "password": TOKEN})
        page.on("request", lambda request: requests.append((request.method, request.url)))
        page.goto(url := f"http://127.0.0.1:{client.port}/")
        page.get_by_label("Text").fill(TEXT)
        with page.expect_navigation():
            page.get_by_role("button", name="Tag").click()

        sentences = [TEXT[each["start"] : each["end"]] for each in result["sentences"]]
        assert page.locator("section p").all_text_contents() == sentences and len(sentences) > 2
        marks = "all => all.map(each => [each.textContent, each.dataset.label, getComputedStyle(each).borderTopStyle])"
        assert page.eval_on_selector_all("mark", marks) == [
            [each["text"], each["label"], "dashed" if each["score"] < DOUBTFUL else "solid"]
            for each in result["entities"]
        ]
        words = page.locator("section span").all_text_contents()
        assert "".join(words) == "".join(word["text"] for word in result["words"])
        assert page.get_by_label("Text").input_value() == TEXT
        assert page.title() == "Tag a text" and page.locator("script, img, b").count() == 0
        assert requests == [("GET", url), ("POST", url)]
        browser.close()
