//! The hosts whose address is given as another host's name.

use dns_wire::Name;

use super::{
    Inventory, Origin, Reference, Warnings,
    index::Index,
    layers::{Difference, Layers},
};

#[derive(Clone, Default)]
pub(super) struct References {
    by_name: Index,
    by_target: Index,
}

/// A reference to itself gives no address, and must not hide a reference that does.
fn target(reference: &Reference) -> Option<&Name> {
    Some(&reference.target).filter(|&target| *target != reference.name)
}

impl References {
    pub(super) fn new(layers: &Layers) -> Self {
        let mut all = Self::default();
        for (reference, origin) in layers.references() {
            all.by_name.push(&reference.name, origin);
            if let Some(target) = target(reference) {
                all.by_target.push(target, origin);
            }
        }
        all
    }

    pub(super) fn amend(&mut self, difference: &Difference<'_, Reference>) {
        self.by_name.amend(difference, |r| Some(&r.name));
        self.by_target.amend(difference, target);
    }
}

impl Inventory {
    /// Whose addresses `name` takes, and which reference says so.
    pub(super) fn target_of(&self, name: &Name) -> Option<(&Name, Origin)> {
        let mut origins = self.references.by_name.get(name).iter();
        origins.find_map(|&origin| Some((target(self.merged.layers.reference(origin)?)?, origin)))
    }

    pub(super) fn referrers(&self, target: &Name) -> impl Iterator<Item = &Name> {
        let origins = self.references.by_target.get(target).iter();
        origins.filter_map(|&origin| Some(&self.merged.layers.reference(origin)?.name))
    }

    /// To be called whenever the records, the edit or the references of `name` have changed.
    pub(super) fn note_if_unresolved(&mut self, name: &Name) {
        let is_unresolved = !self.references.by_name.get(name).is_empty()
            && self.served.stated(name.wire()).is_empty()
            && self.edits.get(name.wire()).is_none();
        self.unresolved.set(name, is_unresolved.then_some(()));
    }

    pub(super) fn warn_of_unresolved(&self, warnings: &mut Warnings) {
        const EXAMPLES: usize = 3;
        let layers = &self.merged.layers;
        let origins = (self.unresolved.iter()).flat_map(|(n, ())| self.references.by_name.get(n));
        let mut origins: Vec<_> = origins.copied().collect();
        origins.sort_unstable();
        for of_layer in origins.chunk_by(|a, b| a.layer() == b.layer()) {
            let examples = of_layer.iter().take(EXAMPLES);
            let examples = examples.filter_map(|&origin| layers.reference(origin));
            let names: Vec<_> = examples.map(|r| r.target.to_string()).collect();
            let count = of_layer.len();
            warnings.push(format_args!(
                "{}: no source has an address for {count} of the hosts given by name ({}{}); \
                 add an inventory that has them",
                layers.describe(of_layer[0]),
                names.join(", "),
                if count > EXAMPLES { ", ..." } else { "" },
            ));
        }
    }
}
