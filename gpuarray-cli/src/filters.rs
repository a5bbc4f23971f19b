//! Choosing cases and rows by name.

use clap::Args;

#[derive(Args)]
pub struct Filters {
    /// Run only what has one of these texts in its name. `=NAME` must be the whole name
    #[arg(value_name = "FILTER")]
    texts: Vec<String>,
}

impl Filters {
    /// Whether a name is chosen. With no filters, all are.
    pub fn choose(&self, name: &str) -> bool {
        self.texts.is_empty() || self.texts.iter().any(|text| matches(text, name))
    }

    /// The first filter that chooses none of these names.
    pub fn unmatched<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Option<&str> {
        self.texts.iter().map(String::as_str).find(|text| !names.clone().any(|name| matches(text, name)))
    }
}

fn matches(text: &str, name: &str) -> bool {
    text.strip_prefix('=').map_or_else(|| name.contains(text), |whole| name == whole)
}
