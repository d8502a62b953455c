//! The classifier of tercet-nn's `digits` example, for JavaScript.

use tercet::io::TensorFile;
use tercet::{Device, Result, Tensor, no_grad};
use tercet_nn::{BatchNorm, Conv2d, Dropout, Init, Layer, Linear, Module, Sequential};
use wasm_bindgen::prelude::*;

/// A trained network on a device.
#[wasm_bindgen]
pub struct Classifier {
    device: Device,
    net: Sequential,
}

#[wasm_bindgen]
impl Classifier {
    /// Opens a device by name, and puts there the weights from a safetensors file.
    pub async fn open(device: &str, weights: Vec<u8>) -> Result<Classifier, JsError> {
        let device = Device::open_async(device).await?;
        let net = network(&mut Init::new(0, &device))?;
        net.load_state_dict(&TensorFile::from_bytes("weights", weights)?.load_all(&device)?)?;
        net.eval();
        Ok(Self { device, net })
    }

    /// The backend and the hardware.
    #[wasm_bindgen(getter)]
    pub fn device(&self) -> String {
        self.device.to_string()
    }

    /// The probability of each digit, for an image of 8 x 8 pixels from 0 (paper) to 16 (ink).
    pub async fn classify(&self, pixels: Vec<f32>) -> Result<Vec<f32>, JsError> {
        let image = Tensor::from_slice(&pixels, [1, 1, 8, 8], &self.device)?;
        let logits = no_grad(|| self.net.forward(&image))?;
        Ok(logits.softmax(-1)?.to_vec_async().await?)
    }
}

/// The layers that the weights were trained in.
fn network(init: &mut Init) -> Result<Sequential> {
    Ok(Sequential::new()
        .layer(Conv2d::new(1, 16, [3, 3], init)?.padding(1).without_bias())
        .layer(BatchNorm::new(16, init)?)
        .map(Tensor::relu)
        .layer(Conv2d::new(16, 32, [3, 3], init)?.stride(2).padding(1).without_bias())
        .layer(BatchNorm::new(32, init)?)
        .map(|x| x.relu()?.flatten(1, -1))
        .layer(Dropout::new(0.2, init)?)
        .layer(Linear::new(32 * 4 * 4, 10, init)?))
}
