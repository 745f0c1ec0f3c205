//! The part of libgomp that `parallelize` calls. The members of a team run one after the other.

use super::{Args, Builtin, Callback, Process, Reply};
use crate::error::Result;

/// The size of a team unless the program asks for another.
const THREADS: u32 = 4;
/// Keeps a huge team from outlasting the fuel.
const MAX_THREADS: u32 = 64;

/// The running member of a team.
#[derive(Clone, Copy)]
pub(super) struct Member {
    number: u32,
    team_size: u32,
}

impl Member {
    pub(super) const ALONE: Self = Self { number: 0, team_size: 1 };
}

pub(super) fn function(name: &str) -> Option<Builtin> {
    Some(match name {
        "GOMP_parallel" => parallel,
        "GOMP_atomic_start" | "GOMP_atomic_end" => |_, _| Ok(Reply::nothing()),
        "omp_get_max_threads" => |_, _| Ok(Reply::bits(THREADS)),
        "omp_get_num_threads" => |p, _| Ok(Reply::bits(p.member.team_size)),
        "omp_get_thread_num" => |p, _| Ok(Reply::bits(p.member.number)),
        // Nothing forks.
        "pthread_atfork" => |_, _| Ok(Reply::int(0)),
        _ => return None,
    })
}

/// The last member runs first, so that a program which relies on their order goes wrong here too.
struct Team {
    function: u64,
    data: u64,
    size: u32,
    waiting: u32,
    starter: Member,
}

fn parallel(process: &mut Process<'_>, args: &Args) -> Result<Reply> {
    let size = if args[2] as u32 == 0 { THREADS } else { MAX_THREADS.min(args[2] as u32) };
    Box::new(Team { function: args[0], data: args[1], size, waiting: size, starter: process.member }).resume(process, 0)
}

impl Callback for Team {
    fn resume(mut self: Box<Self>, process: &mut Process<'_>, _: u128) -> Result<Reply> {
        if self.waiting == 0 {
            process.member = self.starter;
            return Ok(Reply::nothing());
        }
        self.waiting -= 1;
        process.member = Member { number: self.waiting, team_size: self.size };
        Ok(Reply::Call { function: self.function, args: [self.data, 0, 0], then: self })
    }
}
