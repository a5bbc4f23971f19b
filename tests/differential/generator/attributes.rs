//! Code that `#[cfg]` keeps or leaves out.

use crate::writer::Writer;

/// The predicates that hold, and those that do not. There are few, since each costs a macro one more expansion.
const HOLDS: [&str; 2] = ["all()", "target_pointer_width = \"64\""];
const FAILS: [&str; 2] = ["any()", "not(all())"];

impl Writer {
    fn switch(&mut self, is_on: bool) -> String {
        let (holds, fails) = (self.pick(&HOLDS), self.pick(&FAILS));
        match (is_on, self.one_in(3)) {
            (true, false) => format!("#[cfg({holds})]"),
            (true, true) => format!("#[cfg_attr({fails}, cfg({fails}))]"),
            (false, false) => format!("#[cfg({fails})]"),
            (false, true) => format!("#[cfg_attr({holds}, allow(unused), cfg({fails}))]"),
        }
    }

    pub fn conditional_statement(&mut self) -> String {
        let is_on = self.one_in(2);
        match self.below(4) {
            0 => format!("{} assert!(false);", self.switch(false)),
            1 => format!("{} note({}, log);", self.switch(is_on), self.below(100)),
            _ => format!("{} {{\n{}}}", self.switch(is_on), self.scoped(Writer::statement)),
        }
    }

    /// Now and then, `entry` as a member of a list that is left out.
    pub fn left_out(&mut self, entry: &str) -> String {
        if self.one_in(10) { format!("{} {entry}, ", self.switch(false)) } else { String::new() }
    }
}
