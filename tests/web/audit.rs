//! The audit's page.

use serde_json::json;
use spine_test_support::{
    Rig,
    gce::Fleet,
    served::{Served, TOKEN},
};

use crate::browser::Browser;

#[test]
fn the_page_shows_the_last_audit_and_keeps_names_as_text() {
    let (rig, mut fleet) = (Rig::new(), Fleet::ten());
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    browser.run(
        "await page.getByRole('link', {name: 'Audit'}).click();
         await expect(page.locator('main')).toContainText('No audit has been recorded');
         await connected()",
    );
    let report = fleet.audit(&rig, &[]);
    browser.with(
        report,
        "await expect(page.locator('h1')).toHaveText(given.verdict);
         await expect(page.locator('.finding pre')).toHaveText(given.findings.map(({fix}) => fix));
         await expect(page.locator('.disks tbody tr')).toHaveCount(16);
         await expect(page.locator('.disks tbody tr').first().locator('td'))
             .toHaveText(['warden', 'recovery-1', 'unprotected', 'everything', 'none', '-', '-', '200 GB', 'agents/us-east1-b']);
         await expect(page.locator('.finding .chip')).toHaveCount(0)",
    );
    browser.is_accessible();

    let hostile = "<img src=x onerror=alert(1)>'\"";
    fleet.attach("warden", hostile);
    fleet.schedule("recovery-1", "hourly");
    fleet.snapshot("recovery-1", 5);
    fleet.delete_disk("data-1");
    fleet.audit(&rig, &[]);
    browser.with(
        json!(hostile),
        "await page.reload();
         await expect(page.locator('.finding:has(.chip) h3')).toContainText([given, 'orphan-snapshots']);
         await expect(page.locator('main img')).toHaveCount(0);
         await expect(page.locator('main')).toContainText('The disk data-1 has vanished');
         await expect(page.locator('h2:text(\"Fixed\") + ul')).toHaveText('no-schedule recovery-1')",
    );
    browser.is_accessible();

    (0..250).for_each(|n| fleet.attach("agent-9", &format!("bare-{n:03}")));
    fleet.audit(&rig, &[]);
    browser.run(
        "await page.reload();
         await expect(page.locator('.finding')).toHaveCount(200);
         await expect(page.locator('main')).toContainText('The first 200 of 255 findings');
         await page.getByRole('searchbox').fill('BARE-249');
         await page.keyboard.press('Enter');
         await expect(page.locator('.finding, .disks tbody tr')).toHaveCount(2);
         await page.getByRole('link', {name: 'Earlier audits'}).click();
         await expect(page.locator('.issues li')).toHaveCount(3);
         expect(await axe()).toEqual([]);
         await page.locator('.issues a').last().click();
         await expect(page.locator('.disks tbody tr')).toHaveCount(16)",
    );
}
