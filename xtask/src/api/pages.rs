//! Reads declarations out of rustdoc's HTML.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Each public item of `library` in the folder `docs`: its path, and the lines that declare it.
pub fn items(docs: &Path, library: &str) -> Result<Vec<(String, Vec<String>)>> {
    let read = |page: &str| {
        let path = docs.join(library).join(page);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    let (index, mut items) = (read("all.html")?, Vec::new());
    let mut modules = BTreeSet::from([""]);
    for list in between(&index, r#"<ul class="all-items">"#, "</ul>") {
        for link in between(list, r#"<a href=""#, "</a>") {
            let (page, name) = link.split_once(r#"">"#).context("a link has no end")?;
            let lines = item(&read(page)?).with_context(|| format!("in {page}"))?;
            items.push((format!("{library}::{}", text(name)), lines));
            modules.extend(page.match_indices('/').map(|(at, _)| &page[..=at]));
        }
    }
    ensure!(!items.is_empty(), "all.html lists no item");
    for module in modules {
        // Re-exports that have no page, such as whole crates.
        for entry in between(&read(&format!("{module}index.html"))?, r#" id="reexport."#, "</dt>") {
            let (name, code) = entry.split_once(r#"">"#).context("a re-export has no end")?;
            let path = format!("{library}::{}{name}", module.replace('/', "::"));
            items.push((path, vec![one_line(code)]));
        }
    }
    items.sort();
    Ok(items)
}

/// An item's declaration, then its `impl` blocks in an order that the source does not affect.
fn item(page: &str) -> Result<Vec<String>> {
    let declaration = between(page, r#"<pre class="rust item-decl">"#, "</pre>").next();
    let declaration = unwrapped(&text(declaration.context("there is no declaration")?));
    let mut blocks = BTreeMap::<_, BTreeSet<_>>::new();
    for section in page.split(r#"<h2 id=""#).skip(1) {
        // Whether a block is its type's own, and which blocks count. Those that are left out
        // follow from the rest, or change with the standard library.
        let (inherent, counts): (bool, fn(&str) -> bool) = match section.split('"').next() {
            Some("implementations") => (true, |_| true),
            Some("trait-implementations" | "foreign-impls") => {
                (false, |head| !head.contains(" StructuralPartialEq for "))
            }
            Some("implementors") if section.contains("code-header") => (false, |_| true),
            Some("synthetic-implementations") => {
                (false, |head| head.contains("Send for ") || head.contains("Sync for "))
            }
            _ => continue,
        };
        let parts = Vec::from_iter(section.split(r#"<h3 class="code-header">"#).skip(1));
        ensure!(!parts.is_empty(), "a list of impl blocks has none");
        for part in parts {
            let (head, body) = part.split_once("</h3>").context("a heading has no end")?;
            let head = one_line(head);
            let members = between(body, r#"<h4 class="code-header">"#, "</h4>").map(one_line);
            // A trait fixes its methods, and leaves only types to its implementation.
            let members = members.filter(|member| inherent || member.starts_with("type "));
            if counts(&head) {
                blocks.entry((!inherent, head)).or_default().extend(members);
            }
        }
    }
    let lines = declaration.lines().filter(|line| !line.trim().is_empty());
    let mut lines = Vec::from_iter(lines.map(String::from));
    for ((_, head), members) in blocks {
        lines.push(head);
        lines.extend(members.iter().map(|member| format!("    {member}")));
    }
    Ok(lines)
}

/// Each piece of `html` that follows `start`, up to the next `end`.
fn between<'a>(html: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    html.split(start).skip(1).filter_map(move |rest| Some(rest.split_once(end)?.0))
}

/// What a browser shows of `html`, without the labels of its folds.
fn text(html: &str) -> String {
    let (mut text, mut in_label) = (String::new(), false);
    for piece in format!(">{html}").split('<') {
        let (tag, content) = piece.split_once('>').unwrap_or((piece, ""));
        match tag.split(' ').next() {
            Some("summary") => in_label = true,
            Some("/summary") => in_label = false,
            Some("div" | "/div") => text.push('\n'),
            _ => {}
        }
        text += if in_label { "" } else { content };
    }
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&amp;", "&")];
    entities.into_iter().fold(text, |text, (entity, sign)| text.replace(entity, sign))
}

/// `code` with each list of parameters on one line, however long it is.
fn unwrapped(code: &str) -> String {
    let mut joined = String::new();
    let mut open = false;
    for line in code.lines() {
        if open && line.trim_start().starts_with(')') {
            joined.truncate(joined.trim_end_matches([',', ' ']).len());
            open = false;
            joined += line.trim_start();
        } else {
            joined += if open { line.trim_start() } else { line };
        }
        open |= line.ends_with('(');
        joined += if !open {
            "\n"
        } else if line.ends_with('(') {
            ""
        } else {
            " "
        };
    }
    joined
}

fn one_line(html: &str) -> String {
    // The last sign opens a note on a return type's traits.
    let words = Vec::from_iter(unwrapped(&text(html)).split_whitespace().map(String::from));
    words.join(" ").replace(" ⓘ", "").trim_end_matches(',').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DECLARATION: &str = r#"<pre class="rust item-decl"><code><div>#[non_exhaustive]</div>pub enum E {
<details><summary><span>Show 1 variant</span></summary>    A(<a href="x">u8</a>),
</details>}</code></pre>"#;

    #[test]
    fn a_page_gives_its_declaration_and_sorted_members() -> Result<()> {
        let blocks = r#"<h2 id="implementations">
<h3 class="code-header">impl E</h3><h4 class="code-header">pub fn z(
    &amp;self,
    v: Vec&lt;T&gt;,
) -&gt; u8<div class="where">where
    T: Copy,</div></h4>
<h3 class="code-header">impl E</h3><h4 class="code-header">pub fn a()</h4>
<h2 id="trait-implementations"><h3 class="code-header">impl Neg for E</h3>
<h4 class="code-header">type Output = E</h4><h4 class="code-header">fn neg(self)</h4>
<h2 id="synthetic-implementations"><h3 class="code-header">impl Freeze for E</h3>
<h3 class="code-header">impl !Sync for E</h3>
<h2 id="blanket-implementations"><h3 class="code-header">impl Any for T</h3>"#;
        let expected = "#[non_exhaustive]
pub enum E {
    A(u8),
}
impl E
    pub fn a()
    pub fn z(&self, v: Vec<T>) -> u8 where T: Copy
impl !Sync for E
impl Neg for E
    type Output = E";
        assert_eq!(item(&format!("{DECLARATION}{blocks}"))?.join("\n"), expected);
        Ok(())
    }

    #[test]
    fn markup_of_another_kind_is_an_error() {
        let error = |page: &str| item(page).unwrap_err().to_string();
        assert_eq!(error("<pre>pub struct S;</pre>"), "there is no declaration");
        let page = format!(r#"{DECLARATION}<h2 id="implementations"><h3>impl E</h3>"#);
        assert_eq!(error(&page), "a list of impl blocks has none");
    }
}
