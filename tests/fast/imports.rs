//! Which files of a crate import which, read from their source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{
    Expr, Item, ItemMod, ItemUse, Macro, Token, UseTree, Visibility,
    punctuated::Punctuated,
    visit::{self, Visit},
};

/// A path such as `crate::a::B`, in parts. A module's own path starts with `crate`.
type Parts = Vec<String>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    children: BTreeSet<String>,
    /// The names that a `use` gives, with the path behind each.
    aliases: BTreeMap<String, Parts>,
    /// The modules behind each `use …::*`.
    globs: Vec<Parts>,
    defined: BTreeSet<String>,
    /// Every path that it uses. A `pub use` only passes a name on, so it is not among them.
    used: BTreeSet<Parts>,
}

/// For each file of the crate whose root is `root`, the others that define something it uses.
pub fn imports(root: &Path) -> BTreeMap<PathBuf, BTreeSet<PathBuf>> {
    let mut modules = BTreeMap::new();
    read(root, root.parent().unwrap(), vec!["crate".to_owned()], &mut modules);
    let of = |(name, module): (&Parts, &Module)| {
        let homes = module.used.iter().filter_map(|path| home(&modules, name, path, 0));
        let files = homes.map(|home| modules[&home].file.clone());
        (module.file.clone(), files.filter(|file| *file != module.file).collect())
    };
    modules.iter().map(of).collect()
}

fn read(file: &Path, folder: &Path, name: Parts, modules: &mut BTreeMap<Parts, Module>) {
    let source = syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap();
    let mut module = Module { file: file.to_owned(), ..Module::default() };
    module.visit_file(&source);
    for child in &module.children {
        let (flat, folder) = (folder.join(format!("{child}.rs")), folder.join(child));
        let file = if flat.exists() { flat } else { folder.join("mod.rs") };
        read(&file, &folder, [name.clone(), vec![child.clone()]].concat(), modules);
    }
    modules.insert(name, module);
}

/// The module that defines what `path` means in the module `from`. `None` if that is outside the crate, or if the
/// path names only a module: what is then taken from that module has a path of its own.
fn home(modules: &BTreeMap<Parts, Module>, from: &Parts, path: &[String], hops: usize) -> Option<Parts> {
    let (first, rest) = path.split_first()?;
    let module = modules.get(from)?;
    let next = |from: &Parts, path: &[String]| home(modules, from, path, hops + 1);
    match first.as_str() {
        // Only names that stand for each other go on for so long.
        _ if hops > 20 => None,
        "crate" => next(&from[..1].to_vec(), rest),
        "super" => next(&from[..from.len() - 1].to_vec(), rest),
        "self" => next(from, rest),
        // A function may have its module's name.
        _ if module.children.contains(first) && !rest.is_empty() => next(&[from, &path[..1]].concat(), rest),
        _ if module.aliases.contains_key(first) => next(from, &[&module.aliases[first], rest].concat()),
        _ if module.defined.contains(first) => Some(from.clone()),
        _ if module.children.contains(first) => None,
        _ => {
            let mut globs = module.globs.iter().filter(|glob| module.is_within_crate(glob));
            globs.find_map(|glob| next(from, &[glob, &path[..1]].concat()))
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            Item::Const(item) => Some(&item.ident),
            Item::Enum(item) => Some(&item.ident),
            Item::Fn(item) => Some(&item.sig.ident),
            Item::Static(item) => Some(&item.ident),
            Item::Struct(item) => Some(&item.ident),
            Item::Trait(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            Item::Macro(item) => {
                // It may define any name that it is given.
                self.defined.extend(item.mac.tokens.clone().into_iter().map(|token| token.to_string()));
                item.ident.as_ref()
            }
            _ => None,
        };
        self.defined.extend(name.map(ToString::to_string));
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        let is_test = item.attrs.iter().any(|attribute| {
            attribute
                .meta
                .require_list()
                .is_ok_and(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
        });
        if is_test {
            return;
        }
        if item.content.is_none() {
            self.children.insert(item.ident.to_string());
        }
        visit::visit_item_mod(self, item);
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(&item.tree, Vec::new(), matches!(item.vis, Visibility::Inherited));
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.insert(path.segments.iter().map(|part| part.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &Macro) {
        self.visit_path(&call.path);
        for argument in call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).iter().flatten()
        {
            self.visit_expr(argument);
        }
    }
}

impl Module {
    fn is_within_crate(&self, path: &[String]) -> bool {
        ["crate", "super", "self"].contains(&path[0].as_str()) || self.children.contains(&path[0])
    }

    fn add_use(&mut self, tree: &UseTree, mut path: Parts, is_private: bool) {
        let (original, name) = match tree {
            UseTree::Path(part) => {
                path.push(part.ident.to_string());
                return self.add_use(&part.tree, path, is_private);
            }
            UseTree::Group(group) => {
                for item in &group.items {
                    self.add_use(item, path.clone(), is_private);
                }
                return;
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if original != "self" {
            path.push(original.to_string());
        }
        if is_private {
            self.used.insert(path.clone());
        }
        self.aliases.insert(name.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }
}
