//! Names the method that waits and the one that holds it up, from their Java frames, given leaf first.

use super::frames::is_for_resource;
use crate::analysis::application::{Application, Owner};
use crate::model::Function;

/// A method's name as reports spell it.
pub fn name_of(method: &Function) -> String {
    format!("{}.{}", method.class.replace('/', "."), method.name)
}

/// The methods of the owner that is nearest to the user.
pub fn nearest_methods<'a>(frames: &[&'a Function], application: &Application) -> Vec<&'a Function> {
    let role = |method: &Function| application.role_of(method);
    let mut methods = frames.to_vec();
    methods.retain(|method| !role(method).is_glue);
    let nearest = methods.iter().map(|method| role(method).owner).max();
    methods.retain(|method| Some(role(method).owner) == nearest);
    methods
}

/// The method that waits: the innermost of the user's.
pub fn waiter_method(frames: &[&Function], application: &Application) -> String {
    nearest_methods(frames, application).first().map(|method| name_of(method)).unwrap_or_default()
}

/// The class of `java.util.concurrent` whose method a parked thread has called. That says more than its blocker's.
pub fn called_class(frames: &[&Function], application: &Application) -> Option<String> {
    let in_jdk = frames.iter().take_while(|method| application.role_of(method).owner <= Owner::Jdk);
    in_jdk.filter(|method| is_for_resource(method)).last().map(|method| method.class.clone())
}

/// Whether a method is no more than a thread's or a task's way in.
pub fn is_way_in(method: &Function) -> bool {
    method.name.starts_with("lambda$")
        || method.name.starts_with("access$")
        || ["run", "call", "main", "invokeSuspend"].contains(&method.name.as_str())
}

/// The job that holds a waiter up: the outermost of the user's methods that the waiter is not in too, and that is
/// more than a way in.
pub fn holder_method(holder: &[&Function], waiter: &[&Function], application: &Application) -> String {
    let (methods, shared) = (nearest_methods(holder, application), nearest_methods(waiter, application));
    let distinct = || methods.iter().rev().filter(|method| !shared.contains(method));
    let job = distinct().find(|method| !is_way_in(method)).or_else(|| distinct().next_back());
    job.or(methods.first()).map(|method| name_of(method)).unwrap_or_default()
}
