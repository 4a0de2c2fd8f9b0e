//! Values that all calls of a plugin share, found by their type.

use std::any::{Any, TypeId, type_name};
use std::sync::{Arc, OnceLock};

use crate::{Context, Mutex, Plugin, Result};

type AnyState = Box<dyn Any + Send + Sync>;
type Maker = Box<dyn Fn(&Context) -> Result<AnyState> + Send + Sync>;

pub(crate) struct State {
    type_id: TypeId,
    make: Maker,
    value: Arc<Lazy<AnyState>>,
}

/// A value that is made at its first use. After an error or a panic, the next use tries again.
pub(crate) struct Lazy<T> {
    value: OnceLock<T>,
    making: Mutex<()>,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self {
            value: OnceLock::new(),
            making: Mutex::new(()),
        }
    }
}

impl<T> Lazy<T> {
    pub fn get_or_make(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let _making = self.making.lock();
        match self.value.get() {
            Some(value) => Ok(value),
            None => make().map(|value| self.value.get_or_init(|| value)),
        }
    }
}

impl Plugin {
    /// Declares a value that all calls share. A handler takes it as `#[state] name: &T`, or from
    /// [`Context::state`]. Put what changes in a [`Mutex`], which a panic does not poison.
    ///
    /// `make` runs at the first call that needs the value. The plugin's [`Needs`](crate::Needs) apply
    /// by then, so an HTTP client finds its proxy. If `make` fails, so does that call, and the next
    /// one tries again. The value lasts until a reload or a crash, also when `setup` runs again.
    ///
    /// ```
    /// use bx_plugin::{Mutex, Plugin, Result, json};
    ///
    /// #[derive(Default)]
    /// struct Visits(Mutex<u32>);
    ///
    /// /// Counts its calls.
    /// #[bx_plugin::tool]
    /// fn visit(#[state] visits: &Visits) -> u32 {
    ///     let mut count = visits.0.lock();
    ///     *count += 1;
    ///     *count
    /// }
    ///
    /// fn setup(plugin: &mut Plugin) -> Result<()> {
    ///     plugin.state(|_| Ok(Visits::default()));
    ///     Ok(())
    /// }
    ///
    /// bx_plugin::export!(visit; setup);
    ///
    /// fn main() {
    ///     let plugin = bx_plugin::test_plugin!();
    ///     plugin.call("visit", json!({}));
    ///     assert_eq!(plugin.call("visit", json!({})).structured()["result"], 2);
    /// }
    /// ```
    pub fn state<T: Send + Sync + 'static>(
        &mut self,
        make: impl Fn(&Context) -> Result<T> + Send + Sync + 'static,
    ) -> &mut Self {
        self.states.retain(|it| it.type_id != TypeId::of::<T>());
        self.states.push(State {
            type_id: TypeId::of::<T>(),
            make: Box::new(move |context| Ok(Box::new(make(context)?))),
            value: Arc::default(),
        });
        self
    }

    /// Takes over what the calls of an earlier run of `setup` have made.
    pub(crate) fn inherit(&mut self, earlier: &Self) {
        for state in &mut self.states {
            if let Some(same) = earlier.states.iter().find(|it| it.type_id == state.type_id) {
                state.value = same.value.clone();
            }
        }
        #[cfg(feature = "async")]
        self.runtime.clone_from(&earlier.runtime);
    }
}

impl Context<'_> {
    /// The value that `setup` declared with [`Plugin::state`].
    pub fn state<T: Send + Sync + 'static>(&self) -> Result<&T> {
        let undeclared = || {
            let name = type_name::<T>();
            format!("The plugin has no state of type `{name}`. Call `plugin.state(…)` in `setup`.")
        };
        let mut states = self.plugin.states.iter();
        let state = states.find(|it| it.type_id == TypeId::of::<T>());
        let state = state.ok_or_else(undeclared)?;
        let value = state.value.get_or_make(|| (state.make)(self))?;
        Ok(value.downcast_ref().ok_or_else(undeclared)?)
    }
}
