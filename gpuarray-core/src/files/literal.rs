//! The Python literals in a header: those that `repr` writes.

const MAX_NESTED_RECORDS: usize = 8;
/// A list and a tuple for each record, and a field's shape or title.
const MAX_DEPTH: usize = 2 * MAX_NESTED_RECORDS + 1;

pub enum Value {
    Text(String),
    Length(usize),
    Flag(bool),
    Tuple(Vec<Value>),
    List(Vec<Value>),
    /// `None`, bytes or any other number, which make sense only as a field's title.
    Other,
}

pub fn quoted(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '\\' | '\'' => format!("\\{letter}"),
        _ if letter.is_control() => format!("\\x{:02x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    format!("'{}'", text.chars().map(escaped).collect::<String>())
}

pub fn tuple(lengths: &[usize]) -> String {
    match lengths {
        [only] => format!("({only},)"),
        _ => format!("({})", lengths.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
    }
}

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
        let len = self.rest.find(|next: char| !next.is_ascii_alphanumeric() && !"+-.".contains(next))?;
        let (word, mut rest) = self.rest.split_at(len);
        let value = match (word, rest.starts_with(['\'', '"'])) {
            ("" | "u", true) => Value::Text(string(&mut rest)?),
            ("b", true) => string(&mut rest).map(|_| Value::Other)?,
            ("True" | "False", _) => Value::Flag(word == "True"),
            ("None", _) => Value::Other,
            _ => match word.trim_end_matches('L').parse() {
                Ok(length) => Value::Length(length),
                Err(_) => word.trim_end_matches(['L', 'j']).parse::<f64>().map(|_| Value::Other).ok()?,
            },
        };
        self.rest = rest;
        Some(value)
    }
}

/// Takes a quoted string from the start of `rest`.
fn string(rest: &mut &str) -> Option<String> {
    let (mut letters, mut text) = (rest.chars(), String::new());
    let quote = letters.next()?;
    loop {
        match letters.next()? {
            '\\' => text.push(escape(&mut letters)?),
            letter if letter == quote => break,
            letter => text.push(letter),
        }
    }
    *rest = letters.as_str();
    Some(text)
}

/// Takes what follows a backslash.
fn escape(letters: &mut std::str::Chars) -> Option<char> {
    let digits = match letters.next()? {
        letter @ ('\\' | '\'' | '"') => return Some(letter),
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => return None,
    };
    (0..digits).try_fold(0, |code, _| Some(code << 4 | letters.next()?.to_digit(16)?)).and_then(char::from_u32)
}
