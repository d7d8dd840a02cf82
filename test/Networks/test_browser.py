"""The example page, in headless Chromium."""

import queue
import re
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, assert_close, execute, run_onnxruntime

pytestmark = [
    pytest.mark.packaging,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH"),
]

# It uses the page as a visitor does, and then plays a known signal through the page's worklet.
VISITOR = """<!doctype html>
<iframe src="index.html" width="900" height="700"></iframe>
<script type="module">
const post = (body) => fetch("/", { method: "POST", body });
const bytesOf = async (path) => (await fetch(path)).arrayBuffer();
const element = (id) => frames[0].document.getElementById(id);
async function until(claim) {
  while (!claim()) await new Promise((resolve) => setTimeout(resolve, 50));
}
try {
  await until(() => element("gain")?.textContent.includes("dB"));
  const picture = element("scope").toDataURL();
  await until(() => element("scope").toDataURL() !== picture);
  element("listen").click();
  await until(() => element("listen").textContent === "Stop");
  await post(element("gain").textContent);

  const noisy = new Float32Array(await bytesOf("noisy.f32"));
  const format = { length: noisy.length, sampleRate: 48000 };
  const audio = new OfflineAudioContext(format), buffer = new AudioBuffer(format);
  buffer.copyToChannel(noisy, 0);
  await audio.audioWorklet.addModule("worklet.mjs");
  const processorOptions = { bytes: await bytesOf("denoiser.wasm") };
  const source = new AudioBufferSourceNode(audio, { buffer });
  source.connect(new AudioWorkletNode(audio, "denoiser", { processorOptions }))
        .connect(audio.destination);
  source.start();
  await post((await audio.startRendering()).getChannelData(0));
} catch (error) {
  await post(String(error));
}
</script>
"""

CHROMIUM = [
    *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"),
    *("--user-data-dir=profile", "--autoplay-policy=no-user-gesture-required", "--mute-audio"),
    # It reaches nothing but the test's own server.
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def site():
    """The address at which the current folder is served, and a queue of what is posted there."""
    posts = queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            posts.put(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", posts
        server.shutdown()


def test_the_page_and_its_worklet_denoise(site):
    address, posts = site
    execute(ROOT / "docs/examples/browser/build.sh")
    Path("visitor.html").write_text(VISITOR)
    with subprocess.Popen([*CHROMIUM, f"{address}/visitor.html"]) as browser:
        try:
            shown = posts.get(timeout=120).decode()
            gain = re.fullmatch(r"The noise falls by ([\d.]+) dB\.", shown)
            assert gain, shown
            played = posts.get(timeout=120)
        finally:
            browser.terminate()
    assert float(gain[1]) > 4
    noisy = np.fromfile("noisy.f32", np.float32).reshape(-1, 1, 1)
    assert len(played) == noisy.nbytes, played
    expected = run_onnxruntime("denoiser.onnx", noisy=noisy)
    assert_close([np.frombuffer(played, np.float32).reshape(noisy.shape)], expected)

    execute(*CHROMIUM, "--window-size=900,620", "--timeout=3000", "--screenshot=page.png", address)
    assert Path("page.png").read_bytes().startswith(b"\x89PNG")
