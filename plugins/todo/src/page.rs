//! One page of a result that is given both as text and as data.

use bx_plugin_kit::Page;
use serde::Serialize;

/// Some clients show a model the text, and others the data, so each must fit in the budget.
pub struct TwoFormPage {
    pub text: Page,
    data: Page,
}

impl TwoFormPage {
    pub fn new(offset: Option<usize>, limit: Option<usize>) -> Self {
        // Some clients fill every optional number with 0.
        let limit = limit.filter(|&limit| limit > 0);
        Self {
            text: Page::new(offset, limit),
            data: Page::new(offset, limit),
        }
    }

    /// Adds an item in both forms, or returns false if either is full.
    pub fn push(&mut self, line: &str, item: &impl Serialize) -> bool {
        self.data
            .push(&serde_json::to_string(item).unwrap_or_default())
            && self.text.push(line)
    }
}
