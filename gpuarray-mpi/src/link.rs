//! The communicator, and every call that is made on it.

use std::ffi::c_int;

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

/// A communicator of our own, so that no message of the program's can be taken for one of ours.
pub struct Link(SimpleCommunicator);

/// One message, in host or device memory.
pub struct Post {
    pub peer: usize,
    pub is_outgoing: bool,
    pub start: *mut u8,
    pub len: usize,
}

impl Link {
    /// Duplicates the communicator that has this Fortran handle, or else the world. It is `None` if that is null
    /// or an intercommunicator.
    ///
    /// # Safety
    ///
    /// MPI is running, and the handle is that of a live communicator or the null one.
    pub unsafe fn new(handle: Option<i32>) -> Option<Link> {
        // SAFETY: the caller vouches for the handle, and the duplicate is a new intracommunicator.
        unsafe {
            let given = handle.map_or(ffi::RSMPI_COMM_WORLD, |handle| ffi::RSMPI_Comm_f2c(handle));
            let (mut own, mut is_inter) = (ffi::RSMPI_COMM_NULL, 0);
            if given == own || ffi::MPI_Comm_test_inter(given, &mut is_inter) != 0 || is_inter != 0 {
                return None;
            }
            (ffi::MPI_Comm_dup(given, &mut own) == 0).then_some(())?;
            // The `mpi` crate ignores return codes, and the duplicate may have inherited a handler that returns them.
            ffi::MPI_Comm_set_errhandler(own, ffi::RSMPI_ERRORS_ARE_FATAL);
            Some(Link(SimpleCommunicator::from_raw(own)))
        }
    }

    pub fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    /// This rank's number among those of its machine.
    pub fn local_rank(&self) -> usize {
        self.0.split_shared(self.0.rank()).rank() as usize
    }

    /// Whether every rank gave the same number.
    pub fn all_equal(&self, number: u64) -> bool {
        let mut greatest = [0; 2];
        self.0.all_reduce_into(&[number, !number], &mut greatest, SystemOperation::max());
        greatest[0] == !greatest[1]
    }

    /// Every rank's bytes, of which there are few, in rank order.
    pub fn share(&self, own: &[u8]) -> Vec<Vec<u8>> {
        let own = &own[..own.len().min(c_int::MAX as usize / self.size())];
        let mut lens: Vec<c_int> = vec![0; self.size()];
        self.0.all_gather_into(&(own.len() as c_int), &mut lens[..]);
        let starts: Vec<c_int> = lens.iter().scan(0, |end, len| Some(std::mem::replace(end, *end + len))).collect();
        let mut all = vec![0u8; lens.iter().sum::<c_int>() as usize];
        self.0.all_gather_varcount_into(own, &mut PartitionMut::new(&mut all[..], &lens[..], &starts[..]));
        starts.iter().zip(&lens).map(|(&start, &len)| all[start as usize..][..len as usize].to_vec()).collect()
    }

    /// Starts all the messages, and waits for them. Those between two ranks match in order.
    ///
    /// # Safety
    ///
    /// MPI can reach each message's memory, nothing writes it meanwhile, and nothing reads what is incoming.
    pub unsafe fn send_and_receive(&self, posts: &[Post]) {
        let start = |post: &Post| {
            let (len, peer) = (c_int::try_from(post.len).expect("messages are cut to fit"), post.peer as c_int);
            // SAFETY: the caller vouches for the memory until the wait. It cannot be a slice, as it may be a device's.
            unsafe {
                let (mut request, bytes, link) = (ffi::RSMPI_REQUEST_NULL, ffi::RSMPI_UINT8_T, self.0.as_raw());
                match post.is_outgoing {
                    true => ffi::MPI_Isend(post.start.cast(), len, bytes, peer, 0, link, &mut request),
                    false => ffi::MPI_Irecv(post.start.cast(), len, bytes, peer, 0, link, &mut request),
                };
                request
            }
        };
        let mut requests: Vec<_> = posts.iter().map(start).collect();
        // SAFETY: the requests are live, and as many as it is told.
        unsafe { ffi::MPI_Waitall(requests.len() as c_int, requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE) };
    }

    /// Ends every process of the job.
    pub fn abort(&self) -> ! {
        self.0.abort(1)
    }
}
