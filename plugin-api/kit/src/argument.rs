//! Normalises optional arguments, which some clients fill with placeholder text.

/// Returns an optional string argument, or `None` if it is blank or `"null"`. Some clients send
/// those for an argument that is not set.
pub fn given(argument: Option<&str>) -> Option<&str> {
    argument.filter(|text| !matches!(text.trim(), "" | "null"))
}
