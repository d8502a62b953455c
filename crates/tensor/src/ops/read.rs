//! Starting work and bringing results to the host.

use tercet_core::{Backend, DType, Element, Error, ErrorKind, Result, View, ensure};

use super::create::upload;
use super::gradients;
use crate::autodiff::is_recorded;
use crate::{Device, Tensor};

impl<B: Backend> Tensor<B> {
    /// The elements in row-major order. This runs the work behind them and waits for it.
    #[doc = example!(
        "let x = Tensor::from_slice(&[1, 2, 3, 4], [2, 2], &device)?;",
        "assert_eq!(x.transpose(0, 1)?.to_vec::<i32>()?, [1, 3, 2, 4]);",
    )]
    ///
    /// # Errors
    /// If `T` is not the tensor's type, the host lacks the memory, or the work fails. Other
    /// tensors stay readable, and after [running out of memory](ErrorKind::OutOfMemory) a later
    /// read can succeed.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Download::typed("to_vec", self.plain())?.finish()
    }

    /// [`Tensor::to_vec`] for callers that cannot block.
    #[doc = example!(
        "let x = Tensor::ones([2], DType::U8, &device)?;",
        "assert_eq!(pollster::block_on(x.to_vec_async::<u8>())?, [1, 1]);",
    )]
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    pub async fn to_vec_async<T: Element>(&self) -> Result<Vec<T>> {
        Download::typed("to_vec", self.plain())?.finish_async().await
    }

    /// The elements in row-major order and the host's byte order, whatever their type.
    #[doc = example!(
        "let x = Tensor::from_slice(&[1.5f32], [1], &device)?;",
        "assert_eq!(x.to_bytes()?, 1.5f32.to_ne_bytes());",
    )]
    ///
    /// # Errors
    /// If the host lacks the memory, or the work fails.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Download::start("to_bytes", self.plain())?.finish()
    }

    /// [`Tensor::to_bytes`] for callers that cannot block.
    ///
    /// # Errors
    /// As [`Tensor::to_bytes`].
    pub async fn to_bytes_async(&self) -> Result<Vec<u8>> {
        Download::start("to_bytes", self.plain())?.finish_async().await
    }

    /// The only element, of a tensor of any rank.
    #[doc = example!("assert_eq!(Tensor::ones([1, 1], DType::I64, &device)?.item::<i64>()?, 1);")]
    ///
    /// # Errors
    /// If there is not exactly one element, or as [`Tensor::to_vec`].
    pub fn item<T: Element>(&self) -> Result<T> {
        Ok(Download::typed("item", single(self.plain())?)?.finish()?[0])
    }

    /// [`Tensor::item`] for callers that cannot block.
    ///
    /// # Errors
    /// As [`Tensor::item`].
    pub async fn item_async<T: Element>(&self) -> Result<T> {
        Ok(Download::typed("item", single(self.plain())?)?.finish_async().await?[0])
    }

    /// The same values on `device`, by way of the host unless they are already there.
    #[doc = example!(
        r#"let other = Device::open("cpu")?;"#,
        "let x = Tensor::ones([2], DType::F32, &device)?.to_device(&other)?;",
        "assert_eq!(*x.device(), other);",
    )]
    ///
    /// # Errors
    /// If `device` lacks the type or the memory, or as [`Tensor::to_bytes`].
    pub fn to_device<C: Backend>(&self, device: &Device<C>) -> Result<Tensor<C>> {
        to_device(self.plain(), device.plain()).map(Tensor::typed)
    }

    /// Starts the work behind the tensor without waiting for it, and so lets go of the tensors
    /// that it was made from. Results never depend on it; it is for timing, with
    /// [`Device::synchronize`].
    #[doc = example!(
        "let y = Tensor::ones([2], DType::F32, &device)? + 1.0;",
        "y.submit()?;",
        "device.synchronize()?;",
        "assert_eq!(y.to_vec::<f32>()?, [2., 2.]);",
    )]
    ///
    /// # Errors
    /// If the work cannot be started.
    pub fn submit(&self) -> Result<()> {
        submit(self.plain())
    }
}

/// Host memory for a tensor's elements, and the device memory to fill it from.
struct Download<'a, T> {
    tensor: &'a Tensor,
    /// Contiguous; `None` if the tensor is empty.
    source: Option<View>,
    values: Vec<T>,
}

impl<'a, T: Element> Download<'a, T> {
    fn typed(name: &str, tensor: &'a Tensor) -> Result<Self> {
        check_element(name, tensor, T::DTYPE)?;
        Self::start(name, tensor)
    }

    /// `T` is the tensor's type or `u8`.
    fn start(name: &str, tensor: &'a Tensor) -> Result<Self> {
        let source = source(tensor)?;
        let values = host_vec(name, tensor.numel() * tensor.dtype().size() / size_of::<T>())?;
        Ok(Self { tensor, source, values })
    }

    fn finish(mut self) -> Result<Vec<T>> {
        let backend = self.tensor.device().backend();
        if let Some((source, offset, bytes)) = self.parts() {
            backend.read(&source.buffer, offset, bytes)?;
            normalise(source.dtype, bytes);
        }
        Ok(self.values)
    }

    async fn finish_async(mut self) -> Result<Vec<T>> {
        let backend = self.tensor.device().backend();
        if let Some((source, offset, bytes)) = self.parts() {
            backend.read_async(&source.buffer, offset, bytes).await?;
            normalise(source.dtype, bytes);
        }
        Ok(self.values)
    }

    /// The source, its first byte, and the bytes to fill.
    fn parts(&mut self) -> Option<(&View, usize, &mut [u8])> {
        let source = self.source.as_ref()?;
        let len = size_of_val(&self.values[..]);
        // SAFETY: the bytes are the vector's own and are initialised, as elements have no padding.
        // Any bytes are a valid element of every type but `bool`, and the vector is handed out
        // only after `normalise`; on any other path it is freed without being read.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.values.as_mut_ptr().cast(), len) };
        Some((source, source.layout.offset() * source.dtype.size(), bytes))
    }
}

/// Makes valid elements of any bytes.
pub(super) fn normalise(dtype: DType, bytes: &mut [u8]) {
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = (*byte).min(1));
    }
}

/// `len` zeros, or an error where `vec!` would abort.
pub(crate) fn host_vec<T: Element>(name: &str, len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        let detail = format!("the host cannot allocate {} bytes", len * size_of::<T>());
        Error::new(ErrorKind::OutOfMemory, name, detail)
    })
}

pub(super) fn check_element(name: &str, x: &Tensor, dtype: DType) -> Result<()> {
    ensure!(
        x.dtype() == dtype,
        DType,
        name,
        "cannot read {} as {dtype}; call cast first",
        x.handle
    );
    Ok(())
}

fn single(x: &Tensor) -> Result<&Tensor> {
    ensure!(x.numel() == 1, Shape, "item", "{} does not have exactly one element", x.handle);
    Ok(x)
}

fn source(x: &Tensor) -> Result<Option<View>> {
    (x.numel() > 0).then(|| x.contiguous()?.handle.evaluated()).transpose()
}

fn to_device(x: &Tensor, device: &Device) -> Result<Tensor> {
    let name = "to_device";
    if x.device() == device {
        return Ok(x.clone());
    }
    device.check_dtype(name, x.dtype())?;
    let bytes = Download::start(name, x)?.finish()?;
    let copy = upload(name, &bytes, x.dtype(), x.layout().shape().clone(), device)?;
    Ok(if is_recorded([x]) { gradients::transfer(copy, x) } else { copy })
}

fn submit(x: &Tensor) -> Result<()> {
    if x.numel() > 0 {
        x.handle.evaluate()?;
    }
    x.device().backend().submit()
}
