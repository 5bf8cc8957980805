//! BIND's `$GENERATE start-stop[/step] template`.

use anyhow::{Context, Result, bail, ensure};

use crate::formats::text::quoted;

const MAX_WIDTH: usize = 63;

pub fn range(text: &str) -> Result<impl ExactSizeIterator<Item = u32>> {
    let read = || {
        let (bounds, step) = text.split_once('/').unwrap_or((text, "1"));
        let (start, stop) = bounds.split_once('-')?;
        let (start, stop): (u32, u32) = (start.parse().ok()?, stop.parse().ok()?);
        let step = step
            .parse()
            .ok()
            .filter(|&step| step > 0 && start <= stop)?;
        Some((start..stop.checked_add(1)?).step_by(step))
    };
    read().with_context(|| format!("{} is not a range, such as 1-64 or 0-62/2", quoted(text)))
}

/// Puts `number` in place of each `$` and `${offset[,width[,base]]}`.
pub fn substitute(template: &str, number: u32) -> Result<String> {
    let mut text = String::new();
    let mut chars = template.chars();
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match c {
            '\\' => text.extend([c].into_iter().chain(chars.next())),
            '$' if rest.starts_with('$') => text.extend(chars.next()),
            '$' => match rest.strip_prefix('{') {
                None => text += &number.to_string(),
                Some(rest) => {
                    let (modifiers, rest) = rest.split_once('}').context("a `}` is missing")?;
                    text += &modified(number, modifiers)?;
                    chars = rest.chars();
                }
            },
            _ => text.push(c),
        }
    }
    Ok(text)
}

fn modified(number: u32, modifiers: &str) -> Result<String> {
    let mut fields = modifiers.splitn(3, ',');
    let offset = fields.next().and_then(|offset| offset.parse().ok());
    let number = offset.and_then(|offset| number.checked_add_signed(offset));
    let number = number.context("the offset is not a number, or leads below 0")?;
    let width: usize = fields
        .next()
        .unwrap_or("0")
        .parse()
        .context("the width is not a number")?;
    ensure!(width <= MAX_WIDTH, "the width is above {MAX_WIDTH}");
    Ok(match fields.next().unwrap_or("d") {
        "d" => format!("{number:0width$}"),
        "o" => format!("{number:0width$o}"),
        "x" => format!("{number:0width$x}"),
        "X" => format!("{number:0width$X}"),
        base => bail!("the base {} is not d, o, x or X", quoted(base)),
    })
}
