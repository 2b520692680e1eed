//! The order of hooks, and the flow of messages from rule to rule.
//!
//! A class calls back into the host, so the stream is never borrowed while a class runs.

use std::cell::RefCell;
use std::sync::Arc;

use message_transform_api::{Level, abi};

use super::growth::GrowthLimit;
use super::host::serve;
use super::lineage::Fate;
use super::messages::Message;
use super::rematch::Rematching;
use super::state::{Call, ErrorDetails, Phase, RuleState, Stream};
use super::{DeadEnd, Ending, Job, Request, StreamIo};
use crate::FailureKind;
use crate::chain::Step;
use crate::failure::Fault;
use crate::limits::Limits;
use crate::plugins::{Hook, Instance};
use crate::rules::ERROR_PORT;

/// Has the class take the rule's Config in this process, unless it already has, and gives its warnings.
pub(crate) fn configure(step: &Arc<Step>, limits: Limits, io: &mut dyn StreamIo) -> Result<Vec<String>, String> {
    if step.instance.get().is_some() {
        return Ok(Vec::new());
    }
    let code = step.class.export().code.ok_or("its library is not loaded in this process")?;
    let job = Job::default();
    let stream = RefCell::new(Stream::new(std::slice::from_ref(step), &job, limits, io, Phase::Configure));
    let instance = serve(&stream, || code.configure())
        .map_err(|code| format!("the class refused its Config: {}", stream.borrow_mut().take_details(code).reason))?;
    // If another thread has configured it meanwhile, this instance is dropped.
    let _ = step.instance.set(instance);
    Ok(stream.into_inner().warnings)
}

/// Runs one stream to its commit or rollback. With `max_input`, one that grows far past that size needs a worker.
///
/// If the last step has Rematch, `rematch_at` is its position in the plan.
pub(crate) fn run(
    steps: &[Arc<Step>],
    rematch_at: Option<u32>,
    job: &Job,
    limits: Limits,
    max_input: Option<usize>,
    io: &mut dyn StreamIo,
) -> Ending {
    for (position, step) in steps.iter().enumerate().filter(|(_, step)| step.instance.get().is_none()) {
        io.enter(position, None);
        if let Err(reason) = configure(step, limits, io) {
            return Ending {
                failure: Some(job.failure(FailureKind::Unavailable, &step.rule, reason)),
                ..Ending::default()
            };
        }
    }
    let stream = RefCell::new(Stream::new(steps, job, limits, io, Phase::Start));
    stream.borrow_mut().growth_limit = max_input.map(GrowthLimit::new);
    if let Some(place) = rematch_at {
        stream.borrow_mut().rematching = Some(Rematching::new(place));
    }
    serve(&stream, || {
        start(&stream);
        stream.borrow_mut().phase = Phase::Flow;
        for member in 0.. {
            let Some(message) = stream.borrow_mut().start_member(member) else { break };
            let lineage = message.lineage.clone();
            // SAFETY: no hook is running, and nothing is freed before `finish`.
            unsafe { flow(&stream, 0, message) };
            if !stream.borrow_mut().end_member(lineage) {
                break;
            }
        }
        stream.borrow_mut().end_members();
        // SAFETY: `flow` has returned, and nothing is freed before `finish`.
        unsafe { call_each(&stream, Hook::End) };
        stream.borrow_mut().phase = Phase::Finish;
        // SAFETY: as above, and no hook is called after it.
        unsafe { finish(&stream) };
        stream.borrow_mut().end_trace();
        stream.borrow_mut().report_side_effects();
    });
    let filtered_by = stream.borrow().filtered_by();
    let Stream { failure, places, messages, stopwatch, call, growth_limit, id, rematching, faulty_members, .. } =
        &mut *stream.borrow_mut();
    stopwatch.iter_mut().for_each(|stopwatch| stopwatch.lap(call.position));
    let times = stopwatch.take().map(|stopwatch| stopwatch.times).unwrap_or_default();
    let place = if failure.is_some() { abi::PLACE_ERROR } else { abi::PLACE_DONE };
    let source_place = places.remove(&(place, None)).unwrap_or_default();
    let needs_worker = growth_limit.as_ref().is_some_and(|limit| limit.is_exceeded);
    let stream_id = id.take_if(|_| needs_worker);
    let dead_end = rematching.as_ref().and_then(|rematching| rematching.dead_end);
    let (failure, cost) = (failure.take(), messages.cost);
    let faulty_members = std::mem::take(faulty_members);
    Ending { failure, source_place, cost, times, filtered_by, needs_worker, stream_id, dead_end, faulty_members }
}

fn start(cell: &RefCell<Stream>) {
    let (steps, has_hooks) = (cell.borrow().steps, cell.borrow().has_hooks);
    for (position, step) in steps.iter().enumerate() {
        if has_hooks {
            cell.borrow_mut().switch(Call { position, ..Call::default() });
        }
        if !start_rule(cell, step) {
            return;
        }
    }
}

/// Gives the running rule its state, and says whether that succeeded.
#[inline]
fn start_rule<'a>(cell: &RefCell<Stream<'a>>, step: &'a Step) -> bool {
    let instance = step.instance.get().expect("it has been configured");
    let started = instance.start();
    let mut stream = cell.borrow_mut();
    match started {
        Ok(state) => {
            let commits_manually = instance.commits_manually();
            stream.rule_states.push(RuleState { state, commits_manually, received: 0, uncommitted: 0 });
        }
        Err(code) => {
            let details = stream.take_details(code);
            stream.fail(code, details);
        }
    }
    started.is_ok()
}

/// Starts the rule that a message is the first to reach behind a Rematch, and gives its position.
fn start_later_rule<'a>(cell: &RefCell<Stream<'a>>, place: u32, message: &Message) -> Option<usize> {
    let mut stream = cell.borrow_mut();
    let (job, limits, position) = (stream.job, stream.limits, stream.rule_states.len());
    let reached = stream.io.reach(place, job).and_then(|step| {
        if step.instance.get().is_none() {
            stream.io.enter(position, None);
            let refuse = |reason| job.failure(FailureKind::Unavailable, &step.rule, reason);
            configure(&step, limits, stream.io).map_err(refuse)?;
        }
        Ok(step)
    });
    let owner = reached.map_err(|failure| stream.stop_at(DeadEnd::Rule(place), failure, message)).ok()?;
    // SAFETY: the stream keeps the `Arc` until it is dropped, and nothing that borrows the step leaves the stream.
    let step: &'a Step = unsafe { &*Arc::as_ptr(&owner) };
    stream.rematching().steps.push(owner);
    stream.add_reached(place, step, message);
    if step.instance.get().is_some_and(Instance::has_hooks) {
        stream.has_hooks = true;
        stream.switch(Call { position, ..Call::default() });
        stream.details = ErrorDetails::default();
    }
    stream.phase = Phase::Start;
    drop(stream);

    let has_started = start_rule(cell, step);

    let mut stream = cell.borrow_mut();
    stream.phase = Phase::Flow;
    has_started.then(|| stream.add_started(place, position)).map(|()| position)
}

/// Runs a message through the rules that follow the one at `first - 1`, or through all, and out of the stream.
///
/// # Safety
/// No state has been freed, and no hook of the rules that follow that one in run order is running.
pub(super) unsafe fn flow(cell: &RefCell<Stream>, first: usize, message: Box<Message>) {
    let count = cell.borrow().steps.len();
    if first > 0 {
        cell.borrow_mut().trace_output(&message, None);
    }
    let outer = std::mem::take(&mut cell.borrow_mut().call);
    cell.borrow_mut().call.position = outer.position;
    // SAFETY: the caller's promise.
    let mut left = (first..count).try_fold(message, |message, position| unsafe { transform(cell, position, message) });
    if cell.borrow().rematching.is_some() {
        if let Some(message) = left.as_mut().filter(|_| outer.input.is_none()) {
            cell.borrow().note_emitted_at_end(outer.position, message);
        }
        // SAFETY: the caller's promise.
        left = left.and_then(|message| unsafe { flow_behind_rematch(cell, first.max(count) - 1, message) });
    }
    let mut stream = cell.borrow_mut();
    if let Some(message) = left {
        let result = stream.output(message, None);
        stream.fail_on_error(result);
    }
    stream.switch(outer);
}

/// Takes a message that has left the rule at `position` along its own way, and returns it if it gets to the end.
///
/// # Safety
/// As for `flow`, of the rules that follow that one.
unsafe fn flow_behind_rematch(
    cell: &RefCell<Stream>,
    mut position: usize,
    mut message: Box<Message>,
) -> Option<Box<Message>> {
    loop {
        let mut stream = cell.borrow_mut();
        stream.check().ok()?;
        let Some(place) = stream.next_place(position, &mut message) else {
            stream.check_required_class(position, &message);
            return stream.failure.is_none().then_some(message);
        };
        let started = stream.position_of(place);
        drop(stream);
        position = started.or_else(|| start_later_rule(cell, place, &message))?;
        cell.borrow_mut().note_arrival(position, &mut message);
        // SAFETY: the caller's promise, since `next_place` only goes forward in run order.
        message = unsafe { transform(cell, position, message) }?;
    }
}

/// Gives the message to one rule, and returns it if it goes on.
///
/// # Safety
/// The rule's state has not been freed, and no hook of this rule or a later one is running.
unsafe fn transform(cell: &RefCell<Stream>, position: usize, mut message: Box<Message>) -> Option<Box<Message>> {
    let mut stream = cell.borrow_mut();
    stream.check().ok()?;
    stream.admit_input(&message).ok()?;
    stream.last_entered = position;
    let original = stream.step_at(position).ports.get(ERROR_PORT).map(|_| message.clone());
    let rule_state = &mut stream.rule_states[position];
    let (state, uncommitted) = (rule_state.state, rule_state.uncommitted);
    rule_state.received += 1;
    rule_state.uncommitted += u64::from(rule_state.commits_manually);
    message.owes_commit = rule_state.commits_manually;
    let (envelope, lineage) = (message.envelope.clone(), message.lineage.clone());
    let handle = stream.messages.insert(position, message);
    stream.switch(Call { position, input: Some((handle, envelope, lineage)), ..Call::default() });
    stream.details = ErrorDetails::default();
    drop(stream);

    // SAFETY: the caller's promise.
    let code = unsafe { state.transform(handle) };

    let mut stream = cell.borrow_mut();
    let message = stream.messages.remove(position, handle);
    if code == abi::OK {
        if message.is_none() && stream.job.batch.is_some() && !stream.call.has_emitted && state.implements(Hook::End) {
            stream.call.input.iter().for_each(|(.., lineage)| lineage.note(Fate::Collected));
        }
        return message.filter(|_| stream.failure.is_none()).inspect(|message| stream.trace_output(message, None));
    }
    let details = stream.take_details(code);
    match original {
        // Once part of a record has gone on, sending all of it to the error port would double that part.
        Some(record) if code == abi::FAILED && stream.failure.is_none() && !stream.call.has_emitted => {
            let rule_state = &mut stream.rule_states[position];
            rule_state.uncommitted = rule_state.uncommitted.min(uncommitted);
            let undone = if stream.call.can_undo { stream.ask(Request::UndoRecord).map(drop) } else { Ok(()) };
            let result = undone.and_then(|()| stream.reject(record, &details.reason));
            stream.fail_on_error(result);
        }
        _ => stream.fail(code, details),
    }
    None
}

/// Calls one hook of one rule. After the stream has failed, a further error is only logged.
///
/// # Safety
/// No hook of this stream is running, and the rule's state has not been freed.
unsafe fn call(cell: &RefCell<Stream>, position: usize, hook: Hook) {
    let state = cell.borrow().rule_states[position].state;
    if !state.implements(hook) {
        return;
    }
    let is_decided = hook == Hook::Free || cell.borrow().failure.is_some();
    cell.borrow_mut().switch(Call { position, ..Call::default() });
    cell.borrow_mut().details = ErrorDetails::default();
    // SAFETY: the caller's promise.
    let code = unsafe { state.call(hook) };
    if code != abi::OK {
        let mut stream = cell.borrow_mut();
        let details = stream.take_details(code);
        if is_decided {
            stream.log(Level::Error, &format!("{hook:?}: {}", details.reason))
        } else {
            stream.fail(code, details)
        }
    }
}

/// Calls a hook of each rule in run order until the stream fails, and returns how many succeeded.
///
/// # Safety
/// No hook of this stream is running, and no state has been freed.
unsafe fn call_each(cell: &RefCell<Stream>, hook: Hook) -> usize {
    let count = cell.borrow().rule_states.len();
    let has_not_failed = || cell.borrow().failure.is_none();
    if !cell.borrow().has_hooks {
        return count;
    }
    // What a rule emits at its end may start further ones, all of them later in run order.
    let succeeds = |index: &usize| {
        *index < cell.borrow().rule_states.len() && has_not_failed() && {
            let position = cell.borrow().in_run_order(*index);
            // SAFETY: the caller's promise.
            unsafe { call(cell, position, hook) };
            has_not_failed()
        }
    };
    (0..).take_while(succeeds).count()
}

/// Commits or rolls back, and frees each rule's state.
///
/// # Safety
/// As for `call_each`. No hook of this stream may be called afterwards.
unsafe fn finish(cell: &RefCell<Stream>) {
    // SAFETY: the caller's promise.
    unsafe { call_each(cell, Hook::PrepareCommit) };
    let mut stream = cell.borrow_mut();
    if let Some(position) = stream.rule_states.iter().position(|rule_state| rule_state.uncommitted > 0) {
        let reason = format!("the class did not commit {} of its messages", stream.rule_states[position].uncommitted);
        stream.switch(Call { position, ..Call::default() });
        stream.fail_on_error(Err(Fault::retry(reason)));
    }
    drop(stream);

    // SAFETY: the caller's promise.
    let committed = unsafe { call_each(cell, Hook::Commit) };
    let mut stream = cell.borrow_mut();
    if stream.uses_services {
        // Before the rollback hooks, whose own connections would wait for this transaction's locks.
        let request = if stream.failure.is_none() { Request::CommitServices } else { Request::RollBackServices };
        let result = stream.ask(request).map(drop);
        stream.fail_on_error(result);
    }
    stream.phase = Phase::Decided;
    if !stream.has_hooks {
        return;
    }
    let started = stream.rule_states.len();
    let retryable = stream.failure.as_ref().is_some_and(|failure| failure.is_retryable());
    drop(stream);

    let back_to = |first: usize| (first..started).rev().map(|index| cell.borrow().in_run_order(index));
    // SAFETY: the caller's promise, and each state is freed once, last.
    unsafe {
        back_to(committed).for_each(|position| call(cell, position, Hook::Rollback));
        if retryable {
            back_to(committed).for_each(|position| call(cell, position, Hook::PrepareRetry));
        }
        back_to(0).for_each(|position| call(cell, position, Hook::Free));
    }
}
