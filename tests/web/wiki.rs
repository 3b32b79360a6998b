//! The wiki in Chromium: its own pages, and its grid and upload form in the web view.

use serde_json::json;
use spine_test_support::{
    Rig, has, like,
    served::{Served, TOKEN, answer},
    wiki::Server,
};

use crate::{access::token, browser::Browser};

const WALK: &str = "
    const seen = [];
    await page.goto(given);
    for (const n of [1, 2, 3, 4, 5, 6, 7, 8, 9, 0]) {
        await page.locator('nav a').nth(n).click();
        await page.waitForURL((url) => url.hostname.startsWith(`${n}.`));
        seen.push([page.url(), await page.title(), await page.innerText('nav a[aria-current]')]);
    }
    return seen";

#[test]
fn chromium_walks_all_ten_registers_by_the_nav() {
    // The files link to this domain, which the browser is not allowed to ask for.
    let rig = Rig::with_wiki("wiki.test");
    rig.wiki(&["new", "C++ é", "--accent", "teal"]).exits(0);
    let before = rig.page("3.wiki.test/C++ é.html");
    let server = Server::built_in(&rig);
    let at = |register: usize, path: &str| format!("http://{register}.localhost:{}/{path}", server.port);
    let mut browser = Browser::open(&rig, &at(0, ""));
    let names =
        "Dictionary Encyclopedia Data History Practice Dispute Testimony Lyric Esoterica Hyperstition";
    let stop = |(n, name)| json!([at(n, "C++%20%C3%A9"), format!("C++ é · {name}"), format!("{n} {name}")]);
    let mut expected: Vec<_> = names.split(' ').enumerate().map(stop).collect();
    expected.rotate_left(1);
    assert_eq!(browser.with(json!(at(0, "C++ é")), WALK), json!(expected));
    browser.is_accessible();
    assert_eq!(rig.page("3.wiki.test/C++ é.html"), before);

    let fallback = "const reply = await page.goto('/Nobody');
                    await page.locator('nav a').nth(7).click();
                    await expect(page).toHaveTitle('Not found · Lyric');
                    return [reply.status(), page.url()]";
    assert_eq!(browser.run(fallback), json!([404, at(7, "Nobody")]));
    browser.run("await page.goto('/c++ é'); await expect(page.locator('main a')).toContainText(['C++ é'])");
    browser.is_accessible();
}

#[test]
fn a_phone_uploads_pages_and_assets_and_the_grid_shows_them() {
    let rig = Rig::with_wiki("wiki.localhost");
    rig.write("spine/config.toml", "[wiki]\nroot = '../repo/my wiki'");
    let hostile = "<img src=x onerror=alert(1)>";
    ["Noma", hostile].iter().for_each(|entity| drop(rig.wiki(&["new", entity]).exits(0)));
    rig.sh("rm 'my wiki/4.wiki.localhost/Noma.html'");
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, &token(&rig, "dispatch"));
    browser.with(
        json!(hostile),
        "await page.getByRole('link', {name: 'Wiki'}).click();
         await expect(page.locator('.registers tbody th')).toHaveText([given, 'Noma']);
         await expect(page.getByLabel('Noma, Data: starter')).toHaveAttribute('href', '//2.wiki.localhost/Noma')",
    );
    browser.is_accessible();
    browser.run(
        "await page.setViewportSize({width: 390, height: 800});
         const cell = await page.getByLabel('Noma, Practice: missing').boundingBox();
         expect(Math.min(cell.width, cell.height)).toBeGreaterThanOrEqual(44);
         await page.getByLabel('Noma, Practice: missing').click();
         await page.waitForURL(/upload/)",
    );
    let mut upload = |files: &[(&str, &str)], before: &str| {
        let script = format!(
            "await page.setInputFiles('[name=files]', given.map(([name, text]) => ({{name, mimeType: 'text/plain', buffer: Buffer.from(text)}})));
             {before};
             await page.getByRole('button', {{name: 'Publish'}}).click();
             await expect(page.locator('#upload:not([aria-busy]) li')).toHaveCount(given.length);
             return page.locator('#upload li').allInnerTexts()"
        );
        browser.with(json!(files), &script).to_string()
    };
    let script = "<script>alert(1)</script>é\r\n";
    has(&upload(&[("notes.md", "# Notes")], ""), &["notes.md: it is not HTML"]);
    has(&upload(&[("draft.html", script)], ""), &["created 4.wiki.localhost/Noma.html"]);
    has(
        &upload(&[("draft.html", "second")], "await page.fill('[name=name]', 'Noma')"),
        &["already exists", "replace"],
    );
    assert_eq!(rig.page("4.wiki.localhost/Noma.html"), script);
    has(&upload(&[("draft.html", "second")], "await page.check('[name=replace]')"), &["replaced"]);
    let cleared = "await expect(page.locator('[name=replace]')).not.toBeChecked()";
    has(&upload(&[("next.html", "next")], cleared), &["created 4.wiki.localhost/next.html"]);
    let starter =
        "await page.selectOption('[name=register]', '5'); await page.selectOption('[name=kind]', 'page')";
    has(
        &upload(&[("Noma.html", "plain")], starter),
        &["replaced 5.wiki.localhost/Noma.html", "lacks the nav"],
    );
    let dotted =
        "await page.selectOption('[name=register]', '4'); await page.fill('[name=name]', 'chart-1.2')";
    has(&upload(&[("IMG_2.png", "png")], dotted), &["4.wiki.localhost/chart-1.2.png, an asset"]);
    has(
        &upload(&[("IMG_1.png", "png")], "await page.fill('[name=name]', 'logo')"),
        &["4.wiki.localhost/logo.png"],
    );
    let several = upload(
        &[("a b.svg", "svg"), ("Node.js.HTM", "page"), (".env", "x")],
        "await page.fill('[name=name]', 'img')",
    );
    has(
        &several,
        &["created 4.wiki.localhost/img/a b.svg", "created 4.wiki.localhost/Node.js.html", "never served"],
    );
    browser.is_accessible();
    browser.run(
        "await page.goto('/wiki'); await expect(page.getByLabel('Noma, Practice: written')).toBeVisible()",
    );

    browser.run(
        "await page.getByRole('link', {name: 'History', exact: true}).click();
         expect(await axe()).toEqual([]);
         await page.getByRole('link', {name: '4.wiki.localhost/Noma.html'}).click();
         await page.getByRole('link', {name: 'Version 1'}).click();
         await expect(page.locator('.row')).toHaveText(['second', /^<script>alert/]);
         expect(await axe()).toEqual([]);
         await page.setViewportSize({width: 390, height: 800});
         await page.getByRole('button', {name: 'Restore'}).click();
         await expect(page.locator('main')).toContainText('Readers now get version 1');
         await expect(page.locator('.versions a')).toHaveText(['Version 2', 'Version 1']);
         expect(await axe()).toEqual([])",
    );
    assert_eq!(rig.page("4.wiki.localhost/Noma.html"), script);
    like(
        &rig.events("wiki.")[1]["data"],
        json!({"file": "4.wiki.localhost/Noma.html", "replaced": 1, "by": "dispatch"}),
    );
    // No path or host makes Spine's own server give a wiki's file.
    for path in [
        "/Noma",
        "/wiki/Noma",
        "/wiki/4.wiki.localhost/Noma.html",
        "/api/v1/wiki/files?register=4&name=Noma",
        "/wiki",
        "/wiki/history?register=4&name=Noma&version=2",
    ] {
        let reply = served.get(path).bearer_auth(TOKEN).header("host", "4.wiki.localhost").send().unwrap();
        assert!(!reply.text().unwrap().contains("<script>alert"), "{path}");
    }
    for query in
        ["register=4&name=../x", "register=4&name=../x&asset=true", "register=../4&name=x", "register=4"]
    {
        assert_eq!(
            answer(served.request(&format!("/api/v1/wiki/files?{query}")).body("x")).0,
            400,
            "{query}"
        );
    }
}

#[test]
fn the_grid_links_to_where_the_wiki_can_be_reached() {
    let rig = Rig::with_wiki("foo");
    rig.wiki(&["new", "Noma"]).exits(0);
    let grid = |more: &str, host: &str| {
        rig.write("spine/config.toml", &format!("[wiki]\nroot = '../repo/my wiki'\n{more}"));
        let served = Served::start(&rig);
        served.get("/wiki").bearer_auth(TOKEN).header("host", host).send().unwrap().text().unwrap()
    };
    has(&grid("", "127.0.0.1:7420"), &["href=\"http://3.localhost:7421/Noma\""]);
    has(&grid("", "spine.example.com"), &["href=\"//3.foo/Noma\""]);
    has(
        &grid("url = 'http://{}.localhost:9000/'", "127.0.0.1:7420"),
        &["href=\"http://3.localhost:9000/Noma\""],
    );
}
