use crate::{DEFAULT_BUDGET, Page, clip};

#[test]
fn a_cut_never_splits_a_character() {
    assert_eq!(clip("a中文", 3), "a…");
    assert_eq!(clip("a中文", 4), "a中…");
    assert_eq!(clip("a中文", 7), "a中文");
}

#[test]
fn pages_fit_the_budget_and_join_up() {
    let items: Vec<_> = (0..20_000).map(|number| format!("item {number}")).collect();
    let (mut offset, mut seen) = (0, Vec::new());
    while offset < items.len() {
        let mut page = Page::new(Some(offset), None);
        page.fill(&items);
        offset = page.next_offset();
        let text = page.finish(items.len(), "items");
        assert!(text.len() <= DEFAULT_BUDGET);
        assert_eq!(
            text.ends_with(&format!("offset={offset}]")),
            offset < items.len()
        );
        seen.extend(
            text.lines()
                .filter(|line| !line.starts_with('['))
                .map(String::from),
        );
    }
    assert_eq!(seen, items);
}

#[test]
fn a_limit_lifts_the_budget() {
    let mut page = Page::new(None, Some(20_000));
    page.fill(std::iter::repeat("an item"));
    assert_eq!(page.next_offset(), 20_000);
}

#[test]
fn an_empty_page_says_why() {
    assert_eq!(Page::new(None, None).finish(0, "files"), "No files.");
    assert!(
        Page::new(Some(usize::MAX), None)
            .finish(3, "files")
            .contains("past the end")
    );
}
