//! Optional arguments as clients send them.

/// An optional string, unless it is blank or `"null"`, which some clients send for one that is unset.
pub fn given(argument: Option<&str>) -> Option<&str> {
    argument.filter(|text| !matches!(text.trim(), "" | "null"))
}
