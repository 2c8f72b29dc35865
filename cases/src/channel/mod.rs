//! Completion channels: which completions raise an event, where it goes, and how many there are.

mod arming;
mod delivery;
mod errors;
mod lifetime;
mod solicited;

use fixtures::prelude::*;
use verbs::{Channel, Cq, CqEvent};

/// Checks that an event comes on `channel`, and fetches it.
#[track_caller]
fn next_event(channel: &Channel) -> Option<CqEvent> {
    const LABEL: &str = "completion event";
    let came = channel.is_readable(wait::patience(wait::floor(), LABEL, "one", "none"));
    expect(LABEL, if came { "one" } else { "none" }).is("one").then(|| channel.get_event().must())
}

/// Checks that an event for `cq` comes on `channel`, and acknowledges it.
#[track_caller]
pub(crate) fn announces(channel: &Channel, cq: &Cq) -> bool {
    next_event(channel).is_some_and(|event| holds("the event names its CQ", event.is_for(cq)))
}

/// Checks that no event comes on `channel` in the quiet period.
#[track_caller]
fn stays_quiet(channel: &Channel) -> bool {
    expect("completion event", if channel.is_readable(wait::quiet_period()) { "one" } else { "none" }).is("none")
}

/// A connection whose ends each have one CQ on a channel of their own.
#[track_caller]
fn watched(transport: QpType) -> Pair {
    Setup::of(transport).with_channel().connect()
}

/// An end's only CQ, and its channel.
trait Watched {
    fn arm(&self, on: Notify);
    fn is_woken(&self) -> bool;
    fn is_not_woken(&self) -> bool;
}

impl Watched for End {
    #[track_caller]
    fn arm(&self, on: Notify) {
        self.recv_cq.req_notify(on).must();
    }

    #[track_caller]
    fn is_woken(&self) -> bool {
        announces(self.channel(), &self.recv_cq)
    }

    #[track_caller]
    fn is_not_woken(&self) -> bool {
        stays_quiet(self.channel())
    }
}
