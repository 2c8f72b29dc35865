//! Work with the device that is no case, such as a bench, and that needs the same protection.

use linkme::distributed_slice;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A request that a [`Supervisor`](crate::Supervisor) has carried out in a worker. Register each with [`errand!`].
pub trait Errand: Serialize + DeserializeOwned + 'static {
    type Answer: Serialize + DeserializeOwned;

    /// Each call of [`check::progress`](crate::check::progress) starts the deadline afresh.
    fn perform(self) -> Self::Answer;
}

#[doc(hidden)]
pub struct Registered {
    pub name: fn() -> &'static str,
    pub perform: fn(Value) -> Value,
}

#[doc(hidden)]
#[distributed_slice]
pub static ERRANDS: [Registered];

impl Registered {
    pub const fn of<E: Errand>() -> Self {
        let perform = |request| {
            let errand: E = serde_json::from_value(request).expect("the same program wrote the request");
            serde_json::to_value(errand.perform()).expect("an answer can be written as JSON")
        };
        Self { name: std::any::type_name::<E>, perform }
    }
}

/// Lets workers find a type that implements [`Errand`].
#[macro_export]
macro_rules! errand {
    ($errand:ty) => {
        const _: () = {
            #[$crate::linkme::distributed_slice($crate::errand::ERRANDS)]
            #[linkme(crate = $crate::linkme)]
            static REGISTERED: $crate::errand::Registered = $crate::errand::Registered::of::<$errand>();
        };
    };
}
