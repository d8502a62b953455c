//! One sequence of tokens, and the cache of its keys and values.

use std::fmt;

use tercet::{Capture, DType, DeviceKind, Error, ErrorKind, Result, Tensor};

use crate::model::{Caches, Reach};
use crate::{Model, Sampler};

/// The tokens that pass through the model at a time, unless a session asks for another number. A
/// CPU is nearly as fast with half of what fills a GPU.
const GPU_CHUNK: usize = 512;
const CPU_CHUNK: usize = 256;

/// One sequence of tokens in a [`Model`]. See the [example](crate).
///
/// Its cache is allocated at once and written in place. Single tokens replay a
/// [capture](tercet::Device::capture). After an error from a device in one of its calls, the
/// session is empty.
pub struct Session {
    model: Model,
    capacity: usize,
    chunk: usize,
    tokens: Vec<u32>,
    /// The caches of each stage, unless an error has spoiled them.
    caches: Option<Vec<Caches>>,
    /// Each stage's work for one token, and how much of the cache that reads.
    captures: (Vec<Capture>, usize),
}

impl Session {
    /// An empty sequence with room for `capacity` tokens, or for the model's context if less.
    ///
    /// # Errors
    /// If a device lacks the memory for the cache.
    pub fn new(model: &Model, capacity: usize) -> Result<Self> {
        let capacity = capacity.min(model.context());
        let on_cpus = model.stages.iter().all(|stage| stage.device.info().kind == DeviceKind::Cpu);
        let chunk = if on_cpus { CPU_CHUNK } else { GPU_CHUNK };
        let (model, caches) = (model.clone(), Some(caches(model, capacity)?));
        Ok(Self { model, capacity, chunk, tokens: Vec::new(), caches, captures: (Vec::new(), 0) })
    }

    /// Passes at most this many tokens through the model at a time, and at least one. The default
    /// is 512, or 256 on the CPU. Fewer take less memory and more time.
    #[must_use]
    pub fn chunk(self, tokens: usize) -> Self {
        Self { chunk: tokens.max(1), ..self }
    }

    /// The most tokens that the sequence can have.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The tokens so far.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// Forgets all but the first `len` tokens.
    pub fn truncate(&mut self, len: usize) {
        self.tokens.truncate(len);
    }

    /// Appends `tokens`, and gives the logits of the token after them: `f32[vocabulary]`, on the
    /// model's last device.
    ///
    /// # Errors
    /// If there are no tokens, they pass the capacity or the vocabulary, or a device fails.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<Tensor> {
        self.check(self.tokens.len(), tokens)?;
        let (earlier, last) = tokens.split_at((tokens.len() - 1) / self.chunk * self.chunk);
        earlier.chunks(self.chunk).try_for_each(|chunk| self.advance(chunk, 0).map(drop))?;
        self.advance(last, 1)?.squeeze(0)
    }

    /// [`Session::feed`] with the logits after each of the tokens: `f32[tokens, vocabulary]`.
    ///
    /// # Errors
    /// As [`Session::feed`].
    pub fn score(&mut self, tokens: &[u32]) -> Result<Tensor> {
        self.check(self.tokens.len(), tokens)?;
        let parts = tokens.chunks(self.chunk).map(|chunk| self.advance(chunk, chunk.len()));
        Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)
    }

    /// Makes `prompt` the sequence, and gives the tokens that follow it. They end after one of
    /// `stop`, which is among them, or when they and the prompt fill the capacity.
    ///
    /// What the prompt shares with the start of the sequence so far is not computed again.
    ///
    /// # Errors
    /// As [`Session::feed`], or if the prompt leaves no room for a token.
    pub fn generate<'a>(
        &'a mut self,
        prompt: &[u32],
        sampler: &'a mut Sampler,
        stop: &'a [u32],
    ) -> Result<impl Iterator<Item = Result<u32>> + use<'a>> {
        if prompt.len() >= self.capacity {
            let (len, capacity) = (prompt.len(), self.capacity);
            let detail =
                format_args!("a prompt of {len} tokens leaves no room in a context of {capacity}");
            return Err(Error::new(ErrorKind::Limit, "generate", detail));
        }
        self.check(0, prompt)?;
        // The last token is fed in any case, for its logits.
        let shared =
            self.tokens.iter().zip(&prompt[..prompt.len() - 1]).take_while(|(a, b)| a == b).count();
        self.truncate(shared);
        let mut unfed = Some(prompt[shared..].to_vec());
        Ok(std::iter::from_fn(move || {
            let token = self.feed(&unfed.take()?).and_then(|logits| sampler.sample(&logits));
            if token.is_err() {
                self.clear();
            }
            let goes_on =
                |token: &&u32| !stop.contains(token) && self.tokens.len() + 1 < self.capacity;
            unfed = token.as_ref().ok().filter(goes_on).map(|&token| vec![token]);
            Some(token)
        }))
    }

    fn check(&self, start: usize, tokens: &[u32]) -> Result<()> {
        let (len, capacity, vocabulary) =
            (start + tokens.len(), self.capacity, self.model.vocabulary());
        let (kind, detail) = match tokens.iter().max() {
            None => (ErrorKind::Argument, "there are no tokens".into()),
            Some(&token) if token as usize >= vocabulary => {
                (ErrorKind::Index, format!("token {token} is past a vocabulary of {vocabulary}"))
            }
            _ if len > capacity => {
                (ErrorKind::Limit, format!("{len} tokens are past a context of {capacity}"))
            }
            _ => return Ok(()),
        };
        Err(Error::new(kind, "feed", detail))
    }

    /// Appends one chunk, and starts the work behind the logits of its last `wanted` tokens. With
    /// none wanted, the result means nothing.
    fn advance(&mut self, chunk: &[u32], wanted: usize) -> Result<Tensor> {
        let caches = self.caches.take().map_or_else(|| caches(&self.model, self.capacity), Ok)?;
        let logits = match chunk {
            &[token] => self.decode(token, &caches),
            _ => self.prefill(chunk, wanted, &caches),
        };
        if logits.is_ok() {
            self.caches = Some(caches);
            self.tokens.extend(chunk);
        } else {
            self.clear();
        }
        logits
    }

    /// Lets go of all that an error may have spoiled.
    fn clear(&mut self) {
        (self.tokens, self.caches, self.captures) = Default::default();
    }

    fn prefill(&self, chunk: &[u32], wanted: usize, caches: &[Caches]) -> Result<Tensor> {
        let (start, len, stages) = (self.tokens.len(), chunk.len(), &self.model.stages);
        let mut x = Tensor::from_slice(chunk, [len], &stages[0].device)?;
        for (stage, caches) in stages.iter().zip(caches) {
            let positions = Tensor::arange(start, start + len, 1, DType::I64, &stage.device)?;
            x = x.to_device(&stage.device)?;
            x = stage.forward(&x, &positions, Reach::After(start), caches)?;
        }
        if wanted == 0 {
            // The last block's keys and values are all that later tokens need of it.
            let mut values = caches.iter().flat_map(|caches| caches.blocks.iter().flatten());
            return values.try_for_each(|cache| cache.value().submit()).map(|()| x);
        }
        let logits = stages[stages.len() - 1].finish(x.narrow(0, len - wanted, wanted)?)?;
        drop(x);
        logits.submit().map(|()| logits)
    }

    fn decode(&mut self, token: u32, caches: &[Caches]) -> Result<Tensor> {
        // A capture has fixed shapes. Each reads up to a quarter more of the cache than it needs. A
        // GPU reads hundreds of keys in no time, and makes several tokens while a capture is made.
        let (position, (captures, keys)) = (self.tokens.len(), &mut self.captures);
        let on_gpus =
            self.model.stages.iter().all(|stage| stage.device.info().kind == DeviceKind::Gpu);
        let step = (position / 8).next_power_of_two().max(if on_gpus { 128 } else { 32 });
        let wanted = (position + 1).next_multiple_of(step).min(self.capacity);
        if std::mem::replace(keys, wanted) != wanted {
            captures.clear();
        }
        let mut x = Tensor::from_array([token], &self.model.stages[0].device)?;
        for (index, (stage, caches)) in self.model.stages.iter().zip(caches).enumerate() {
            let inputs = [
                &x.to_device(&stage.device)?,
                &Tensor::from_array([position as i64], &stage.device)?,
            ];
            if index == captures.len() {
                captures.push(stage.device.capture(&inputs, |inputs| {
                    let y = stage.forward(&inputs[0], &inputs[1], Reach::Within(wanted), caches)?;
                    Ok(vec![stage.finish(y)?])
                })?);
            }
            x = captures[index].replay(&inputs)?.remove(0);
        }
        Ok(x)
    }
}

fn caches(model: &Model, capacity: usize) -> Result<Vec<Caches>> {
    let caches = model.stages.iter().map(|stage| stage.caches(capacity)).collect::<Result<_>>();
    caches.map_err(|error| {
        let size = (model.cache_size_per_token() * capacity) >> 20;
        Error::new(error.kind(), format_args!("a cache of {size} MiB for {capacity} tokens"), error)
    })
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({} of {} tokens)", self.tokens.len(), self.capacity)
    }
}
