//! Dates for `git log`, which takes a day for that day at the present hour, and nonsense for "now".

use bx_plugin::{Result, bail};

use crate::run::Git;

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];

enum Form {
    Day,
    /// Git would skip what it does not know, and take `7d` for the 7th of this month.
    Misleading,
    Other,
}

impl Git<'_> {
    /// `date`, at `time` if it names only a day.
    pub fn moment(&self, date: &str, time: &str) -> Result<String> {
        let spelled = date
            .trim()
            .to_lowercase()
            .replace(['年', '月'], "-")
            .replace('日', "");
        let moment = match form(&spelled) {
            Form::Day => Some(format!("{spelled} {time}")),
            Form::Misleading => None,
            Form::Other => Some(date.to_owned()),
        };
        let is_known = |moment: &String| {
            let setting = format!("bx.date={moment}");
            let question = ["-c", &setting, "config", "--type=expiry-date", "bx.date"];
            self.read(question).text().is_ok()
        };
        if let Some(moment) = moment.filter(is_known) {
            return Ok(moment);
        }
        self.context.check_cancelled()?;
        bail!(
            "`{date}` is not a date. Write it as 2025-01-31, 2025-01-31T09:00 or \"2 weeks ago\"."
        )
    }
}

fn form(date: &str) -> Form {
    let runs = |belongs: fn(char) -> bool| -> Vec<&str> {
        let runs = date.split(|character| !belongs(character));
        runs.filter(|run| !run.is_empty()).collect()
    };
    let (words, numbers) = (runs(char::is_alphabetic), runs(char::is_numeric));
    match (&words[..], &numbers[..]) {
        _ if !date.is_ascii() => Form::Misleading,
        _ if date.contains(':') => Form::Other,
        (["today" | "yesterday"], []) | ([], [_, _, _]) => Form::Day,
        ([word], [_, _]) if MONTHS.iter().any(|month| word.starts_with(month)) => Form::Day,
        ([], [digits]) if digits.len() == "20250131".len() => Form::Day,
        // Seconds since 1970.
        ([], [digits, ..]) if digits.len() > "20250131".len() => Form::Other,
        ([], _) | (["s" | "m" | "h" | "d" | "w" | "y", ..], _) => Form::Misleading,
        _ => Form::Other,
    }
}
