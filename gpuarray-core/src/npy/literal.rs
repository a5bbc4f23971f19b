//! Parses the Python dictionary in a header.
//!
//! `py_literal` is given only its strings and numbers, one at a time. Given brackets, it recurses without a
//! bound, and reads what is inside each pair twice: that takes seconds for eight nested records.

use py_literal::Value;

const MAX_NESTED_RECORDS: usize = 8;
/// A list and a tuple for each record, and a field's shape or title.
const MAX_DEPTH: usize = 2 * MAX_NESTED_RECORDS + 1;

/// The entries of a dictionary, or what is wrong with it.
pub fn dictionary(text: &str) -> Result<Vec<(Value, Value)>, String> {
    let mut parser = Parser { rest: text };
    parser.expect('{')?;
    let entries = parser.items('}', |parser| {
        let key = parser.value(0)?;
        parser.expect(':')?;
        Ok((key, parser.value(0)?))
    })?;
    parser.skip_spaces();
    if parser.rest.is_empty() { Ok(entries) } else { Err(parser.mistake()) }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn mistake(&self) -> String {
        format!("it is not a Python dictionary of literals, at {:?}", self.rest.chars().take(20).collect::<String>())
    }

    fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n', '\0']);
    }

    fn take(&mut self, mark: char) -> bool {
        self.skip_spaces();
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: char) -> Result<(), String> {
        if self.take(mark) { Ok(()) } else { Err(self.mistake()) }
    }

    fn items<T>(&mut self, close: char, item: impl Fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            if !self.take(',') {
                return self.expect(close).map(|()| items);
            }
        }
        Ok(items)
    }

    /// A value that lies inside `depth` lists and tuples.
    fn value(&mut self, depth: usize) -> Result<Value, String> {
        if depth > MAX_DEPTH {
            Err(format!("its records are nested over {MAX_NESTED_RECORDS} deep, which is the limit"))
        } else if self.take('(') {
            self.items(')', |parser| parser.value(depth + 1)).map(Value::Tuple)
        } else if self.take('[') {
            self.items(']', |parser| parser.value(depth + 1)).map(Value::List)
        } else {
            self.atom().ok_or_else(|| self.mistake())
        }
    }

    /// A string, a number or a constant. Python 2 wrote `u'a'` and `2L`.
    fn atom(&mut self) -> Option<Value> {
        let word = self.rest.find(|next: char| !next.is_ascii_alphanumeric() && !"+-.".contains(next))?;
        let (text, len) = match self.rest.as_bytes()[word] {
            quote @ (b'\'' | b'"') => {
                let mut is_escaped = false;
                let closes = |byte| {
                    let closes = !is_escaped && byte == quote;
                    is_escaped = !is_escaped && byte == b'\\';
                    closes
                };
                let len = word + 2 + self.rest[word + 1..].bytes().position(closes)?;
                (self.rest[..len].trim_start_matches('u'), len)
            }
            _ => (self.rest[..word].trim_end_matches('L'), word),
        };
        text.parse().ok().inspect(|_| self.rest = &self.rest[len..])
    }
}
