"""`raypan doctor` advises CUDA_VISIBLE_DEVICES=-1 for running on the CPU."""

from ray._private.resource_and_label_spec import ResourceAndLabelSpec

from raypan.cluster import private


def test_a_private_ray_offers_no_gpu_that_is_hidden_from_torch(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.delenv("RAY_OVERRIDE_RESOURCES", raising=False)
    with private.variables(private.environment()):
        offered = ResourceAndLabelSpec().resolve(is_head=True, node_ip_address="127.0.0.1")
    assert not offered.num_gpus
