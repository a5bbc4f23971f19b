//! Writes the elements of one array in a common form and width, by NumPy's default rules.

use crate::element::{Kind, Scalar, Type, cast_bits};

/// The most digits after the point in an array.
const MOST_DIGITS: usize = 8;

pub struct Column<'a> {
    /// Each in the device's layout.
    pub elements: &'a [Vec<u8>],
    /// Whether the one element is a whole array, of rank 0.
    pub alone: bool,
    pub precision: Option<usize>,
}

impl Column<'_> {
    fn bits(&self, scalar: Scalar, offset: usize) -> impl Iterator<Item = u64> {
        self.elements.iter().map(move |element| scalar.read(&element[offset..]))
    }

    /// The text of the part of each element that is a `ty` at `offset`, all of one width.
    pub fn words(&self, ty: Type, offset: usize) -> Vec<String> {
        let Some(scalar) = ty.scalar().or(ty.complex_part()) else {
            let parts: Vec<_> =
                (0..ty.part_count()).map(|k| ty.part(k)).map(|(part, at)| self.words(part, offset + at)).collect();
            let [open, close] = if matches!(ty.kind(), Kind::Array(..)) { ['[', ']'] } else { ['(', ')'] };
            let join = |k: usize| parts.iter().map(|part| &*part[k]).collect::<Vec<_>>().join(", ");
            return (0..self.elements.len()).map(|k| format!("{open}{}{close}", join(k))).collect();
        };
        if scalar == Scalar::Bool {
            let words = ["False", if self.alone { "True" } else { " True" }];
            return self.bits(scalar, offset).map(|bits| words[bits as usize].to_owned()).collect();
        }
        if !scalar.is_float() {
            return right_aligned(self.bits(scalar, offset).map(|bits| scalar.integer(bits).to_string()).collect());
        }
        let widen = |bits| f64::from_bits(cast_bits(bits, scalar, Scalar::F64));
        let part = |k: usize| self.bits(scalar, offset + k * scalar.size()).map(widen).collect::<Vec<f64>>();
        let floats = Floats { scalar, precision: self.precision };
        match (ty.scalar().is_some(), self.alone) {
            (true, true) => vec![floats.alone(part(0)[0], ".0")],
            (true, false) => floats.column(&part(0), ""),
            (false, true) => {
                let [re, im] = [0, 1].map(|k| floats.alone(part(k)[0], ""));
                vec![if part(0)[0].to_bits() == 0 && self.precision.is_none() {
                    format!("{im}j")
                } else {
                    format!("({re}{}j)", signed(im, "+"))
                }]
            }
            (false, false) => {
                let join =
                    |(re, im): (String, String)| format!("{re}{:1$}", im.trim_end().to_owned() + "j", im.len() + 1);
                floats.column(&part(0), "").into_iter().zip(floats.column(&part(1), "+")).map(join).collect()
            }
        }
    }
}

pub fn right_aligned(words: Vec<String>) -> Vec<String> {
    let width = words.iter().map(|word| word.chars().count()).max().unwrap_or(0);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

fn signed(word: String, plus: &str) -> String {
    if word.starts_with('-') { word } else { format!("{plus}{word}") }
}

/// The digits after the point, in either notation.
fn decimals(text: &str) -> usize {
    text.split_once('.').map_or(0, |(_, rest)| rest.find('e').unwrap_or(rest.len()))
}

/// The digits and the exponent of Rust's scientific notation.
fn split(text: &str) -> (&str, i32) {
    text.split_once('e').and_then(|(digits, power)| Some((digits, power.parse().ok()?))).expect("the number is finite")
}

/// The same digits around a point, which is there even if none follow it.
fn without_exponent(text: &str) -> String {
    let (digits, power) = split(text);
    let (sign, digits) = (if digits.starts_with('-') { "-" } else { "" }, digits.replace(['-', '.'], ""));
    let whole = power.max(0) as usize + 1;
    let padded = format!("{}{digits:0<whole$}", "0".repeat((-power).max(0) as usize));
    format!("{sign}{}.{}", &padded[..whole], &padded[whole..])
}

fn not_finite(x: f64) -> Option<String> {
    (!x.is_finite()).then(|| x.to_string().to_lowercase())
}

struct Floats {
    scalar: Scalar,
    precision: Option<usize>,
}

impl Floats {
    fn rounded(&self, x: f64) -> f64 {
        f64::from_bits(cast_bits(cast_bits(x.to_bits(), Scalar::F64, self.scalar), self.scalar, Scalar::F64))
    }

    /// `x` in scientific notation with that many decimals, if such a number rounds to it in its own type.
    fn identified(&self, x: f64, decimals: usize) -> Option<String> {
        let is_x = |text: &String| text.parse().is_ok_and(|near| self.rounded(near) == x);
        let nearest = format!("{x:.decimals$e}");
        // The gap above a power of two is twice that below, so the next number up may do where the nearest does not.
        let next_up = || {
            let (digits, power) = split(&nearest);
            let last = digits.rfind(|digit: char| matches!(digit, '0'..='8'))?;
            let raised = char::from(digits.as_bytes()[last] + 1);
            Some(format!("{}{raised}{}e{power}", &digits[..last], digits[last + 1..].replace('9', "0")))
        };
        if is_x(&nearest) { Some(nearest) } else { next_up().filter(is_x) }
    }

    /// The fewest digits that identify `x`. Rust's own are not NumPy's where two are equally near.
    fn shortest(&self, x: f64) -> String {
        (0..17).find_map(|decimals| self.identified(x, decimals)).expect("17 digits identify any float")
    }

    /// From this magnitude on, the type's numbers are in scientific notation. That of `f64` is given.
    fn too_large(&self, for_f64: f64) -> f64 {
        [1e3, 1e6, for_f64][self.scalar.size().ilog2() as usize - 1]
    }

    /// A number with all the digits that it needs, and with `whole` after it if it is one.
    fn alone(&self, x: f64, whole: &str) -> String {
        not_finite(x).unwrap_or_else(|| match self.precision {
            Some(digits) => format!("{x:.digits$}"),
            None if x == 0.0 || (1e-4..self.too_large(1e16)).contains(&x.abs()) => {
                let text = without_exponent(&self.shortest(x));
                text.strip_suffix('.').map(|digits| format!("{digits}{whole}")).unwrap_or(text)
            }
            None => {
                let text = self.shortest(x);
                let (digits, power) = split(&text);
                format!("{digits}e{power:+03}")
            }
        })
    }

    /// Numbers whose points line up, each with `plus` before it unless it is negative.
    fn column(&self, values: &[f64], plus: &str) -> Vec<String> {
        let finite: Vec<f64> = values.iter().copied().filter(|x| x.is_finite()).collect();
        let sizes = || finite.iter().map(|x| x.abs()).filter(|&size| size > 0.0);
        let (least, most) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
        let is_spread = most >= self.too_large(1e8) || least < self.rounded(1e-4) || self.rounded(most / least) > 1e3;
        let mut words = match self.precision {
            Some(digits) => finite.iter().map(|x| format!("{x:.digits$}")).collect(),
            None if is_spread => self.scientific(&finite),
            None => self.positional(&finite),
        }
        .into_iter();
        let mut word = |x: f64| not_finite(x).or_else(|| words.next()).expect("each finite number has its word");
        right_aligned(values.iter().map(|&x| signed(word(x), plus)).collect())
    }

    fn positional(&self, values: &[f64]) -> Vec<String> {
        let word = |&x: &f64| match without_exponent(&self.shortest(x)) {
            short if decimals(&short) <= MOST_DIGITS => short,
            _ => format!("{x:.MOST_DIGITS$}").trim_end_matches('0').to_owned(),
        };
        let words: Vec<String> = values.iter().map(word).collect();
        let most = words.iter().map(|word| decimals(word)).max().unwrap_or(0);
        words.iter().map(|word| format!("{word}{:1$}", "", most - decimals(word))).collect()
    }

    fn scientific(&self, values: &[f64]) -> Vec<String> {
        let needed = |&x: &f64| match decimals(&self.shortest(x)) {
            digits @ ..=MOST_DIGITS => digits,
            _ => decimals(split(&format!("{x:.MOST_DIGITS$e}")).0.trim_end_matches('0')),
        };
        let digits = values.iter().map(needed).max().unwrap_or(0);
        let texts: Vec<String> =
            values.iter().map(|&x| self.identified(x, digits).unwrap_or_else(|| format!("{x:.digits$e}"))).collect();
        let width = if texts.iter().any(|text| split(text).1.abs() >= 100) { 4 } else { 3 };
        let point = if digits == 0 { "." } else { "" };
        texts
            .iter()
            .map(|text| split(text))
            .map(|(digits, power)| format!("{digits}{point}e{power:+0width$}"))
            .collect()
    }
}
