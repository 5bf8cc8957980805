//! Checks that imports between the top-level modules of each crate go one way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::{Result, anyhow, bail, ensure};
use fabricdns_tests::workspace_dir;
use proc_macro2::{TokenStream, TokenTree};

/// Its modules are layers: each may use only those that its root declares earlier.
const LAYERED: &str = "dns-user/src/lib.rs";
const ROOTS: [&str; 7] = [
    "dns-ebpf/src/lib.rs",
    "dns-user/wire/src/lib.rs",
    "dns-user/names/src/lib.rs",
    LAYERED,
    "fuzz/src/lib.rs",
    "tests/src/lib.rs",
    "xtask/src/main.rs",
];

/// For each module, those that it uses, each with a file that does so.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

pub fn check() -> Result<()> {
    let check = |root| check_crate(&workspace_dir().join(root), root == LAYERED).err();
    let errors = Vec::from_iter(
        ROOTS
            .into_iter()
            .filter_map(check)
            .map(|e| format!("{e:#}")),
    );
    ensure!(errors.is_empty(), errors.join("\n"));
    Ok(())
}

fn check_crate(root: &Path, is_layered: bool) -> Result<()> {
    let tokens = tokenize(root)?;
    let modules = declared_modules(&tokens);
    let exporters = exporters(&tokens, &modules);
    let mut graph = Graph::new();
    for (position, module) in modules.iter().enumerate() {
        let mut uses = BTreeMap::new();
        let path = root.with_file_name(module);
        for path in [path.with_extension("rs"), path] {
            collect_files(&path, 1, &mut uses)?;
        }
        let mut used = BTreeMap::new();
        for (item, file) in uses {
            match exporters.get(&item) {
                Some(other) if is_layered && modules[position + 1..].contains(other) => {
                    bail!("{file} uses {other}, which is a later layer than {module}")
                }
                Some(other) if other != module => drop(used.insert(other.clone(), file)),
                _ => {}
            }
        }
        graph.insert(module.clone(), used);
    }
    find_cycle(graph).map_or(Ok(()), |cycle| {
        Err(anyhow!("modules import each other:\n{cycle}"))
    })
}

fn tokenize(file: &Path) -> Result<Vec<TokenTree>> {
    let tokens: TokenStream = (fs::read_to_string(file)?.parse())
        .map_err(|error| anyhow!("{}: {error}", file.display()))?;
    Ok(tokens.into_iter().collect())
}

fn declared_modules(tokens: &[TokenTree]) -> Vec<String> {
    let declarations = tokens
        .windows(2)
        .filter(|pair| pair[0].to_string() == "mod");
    declarations.map(|pair| pair[1].to_string()).collect()
}

/// The module behind each name of the crate's root: a module itself, or one that it re-exports.
fn exporters(tokens: &[TokenTree], modules: &[String]) -> BTreeMap<String, String> {
    fn walk(
        tokens: TokenStream,
        outer: Option<&String>,
        modules: &[String],
        found: &mut BTreeMap<String, String>,
    ) {
        let mut module = outer;
        for token in tokens {
            match token {
                TokenTree::Group(group) => walk(group.stream(), module, modules, found),
                TokenTree::Punct(mark) if mark.as_char() != ':' => module = outer,
                word => {
                    let word = word.to_string();
                    module = module.or_else(|| modules.iter().find(|name| **name == word));
                    if let Some(module) = module {
                        found.entry(word).or_insert_with(|| module.clone());
                    }
                }
            }
        }
    }
    let mut found = modules
        .iter()
        .map(|name| (name.clone(), name.clone()))
        .collect();
    walk(tokens.iter().cloned().collect(), None, modules, &mut found);
    found
}

/// `depth` is the number of `super`s that lead from the module at `path` to the crate's root.
/// Tests may use anything.
fn collect_files(path: &Path, depth: usize, uses: &mut BTreeMap<String, String>) -> Result<()> {
    if !path.exists() || path.file_stem().is_some_and(|stem| stem == "tests") {
        return Ok(());
    }
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            let path = entry?.path();
            collect_files(&path, depth + usize::from(!path.ends_with("mod.rs")), uses)?;
        }
    } else if path.extension().is_some_and(|end| end == "rs") {
        let mut items = BTreeSet::new();
        collect_items(&tokenize(path)?, depth, &mut items);
        uses.extend(
            items
                .into_iter()
                .map(|item| (item, path.display().to_string())),
        );
    }
    Ok(())
}

/// Finds what is named directly below the crate's root.
fn collect_items(tokens: &[TokenTree], depth: usize, items: &mut BTreeSet<String>) {
    let word = |at: usize| match tokens.get(at) {
        Some(TokenTree::Group(_)) | None => String::new(),
        Some(token) => token.to_string(),
    };
    let mut supers = 0;
    for (at, token) in tokens.iter().enumerate() {
        match (token, word(at).as_str()) {
            (TokenTree::Group(group), _) => {
                let is_module = at >= 2 && word(at - 2) == "mod";
                if !(is_module && word(at - 1) == "tests") {
                    let inner = Vec::from_iter(group.stream());
                    collect_items(&inner, depth + usize::from(is_module), items);
                }
                supers = 0;
            }
            (_, ":") => {}
            (_, "super") => supers += 1,
            (_, "crate") => supers = depth,
            _ => supers = 0,
        }
        if supers == depth && matches!(word(at).as_str(), "super" | "crate") && word(at + 1) == ":"
        {
            match tokens.get(at + 3) {
                Some(TokenTree::Group(list)) => {
                    let list = Vec::from_iter(list.stream());
                    let paths = list.split(|token| token.to_string() == ",");
                    items.extend(paths.filter_map(|path| Some(path.first()?.to_string())));
                }
                item => items.extend(item.map(ToString::to_string)),
            }
        }
    }
}

/// The imports that remain once every module that lies on no cycle is taken away.
fn find_cycle(mut graph: Graph) -> Option<String> {
    let is_off_cycle = |graph: &Graph, module: &String| {
        !graph[module].keys().any(|used| graph.contains_key(used))
            || !graph.values().any(|uses| uses.contains_key(module))
    };
    while let Some(module) = graph.keys().find(|m| is_off_cycle(&graph, m)).cloned() {
        graph.remove(&module);
    }
    let imports = graph
        .values()
        .flatten()
        .filter(|(used, _)| graph.contains_key(*used));
    let lines: Vec<_> = imports
        .map(|(used, file)| format!("  {file} uses {used}"))
        .collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use fabricdns_tests::Scratch;

    use super::*;

    /// `a` uses `b`, which has this in `b/inner.rs`.
    fn check_with(inner: &str, is_layered: bool) -> Result<()> {
        let files = Scratch::default();
        files.write("a.rs", "use crate::b::B;");
        files.write("b/mod.rs", "mod inner;");
        files.write("b/inner.rs", inner);
        files.write("c.rs", "");
        let root = files.write(
            "lib.rs",
            "mod b; mod a; mod c; pub use self::{a::{A}, b::B};",
        );
        check_crate(&root, is_layered)
    }

    #[test]
    fn a_cycle_is_found_however_the_import_is_written() {
        for import in [
            "use crate::a;",
            "use crate::{c::{x, y}, a::A};",
            "use crate::A;",
            "use super::super::a::A;",
            "fn f() { let _ = crate::a::g(); }",
            "mod deep { use super::super::super::{a}; }",
        ] {
            let error = check_with(import, false).unwrap_err().to_string();
            assert!(error.contains("inner.rs uses a"), "{import}: {error}");
        }
    }

    #[test]
    fn siblings_comments_and_tests_are_no_imports() {
        for text in [
            "use super::a;",
            "// crate::a",
            "pub(crate) fn a() {}",
            "mod tests { use crate::a; }",
        ] {
            check_with(text, true).unwrap();
        }
    }

    #[test]
    fn a_layer_must_not_use_a_later_one_even_without_a_cycle() {
        check_with("use crate::c;", false).unwrap();
        check_with("use crate::c;", true).unwrap_err();
    }
}
