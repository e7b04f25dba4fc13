"""What D-Robotics' tools print, in their layout and with invented figures."""

import json

_AT = "2031-01-02 03:04:05,678 \x1b[92mINFO\x1b[0m"


def _estimates(batch, folder=""):
    return [
        f"FPS={batch * 1e6 / us:.2f}, latency = {us} us, DDR = {ddr} bytes   "
        f"(see {folder}net_subgraph_{index}.html)"
        for index, (us, ddr) in enumerate([(1500.0, 7000), (250.5, 300)])
    ]


def mapper_log(batch=1, shape="1x3x32x32", middle="CPU  --   ", model="net"):
    first, second = _estimates(batch)
    return f"""{_AT} Start hb_mapper....
{_AT} {first}
{_AT} {second}
{_AT} End to compile the model with march bayes-e.
Node    ON   Subgraph  Type              Cosine Similarity
first   BPU  id(0)     HzSQuantizedConv  0.99
soft    {middle}     Softmax           0.99
second  BPU  id(1)     HzSQuantizedConv  0.99
{_AT} output_model_file_prefix: {model}
{_AT} input_shape         : {shape}
{_AT} input_batch         : {batch}
"""


def perf_log(batch=1):
    first, second = _estimates(batch, "./hb_perf_result/net/")
    return f"{_AT} Start hb_perf....\n{_AT} ******** net perf ********\n{_AT} {first}\n  {second}\n"


def subgraph_json(index, us=1500.0):
    told = {"DDR bytes per run": 14000, "frame per run": 1, "latency (ms)": round(us / 1e3, 2)}
    told |= {"latency (us)": us, "model name": f"net_subgraph_{index}"}
    return json.dumps({"summary": told}, indent=4)


def printed(threads=1):
    return f"""Frame count: 200,  Thread Average: 9.900000 ms,  thread max latency: 9.9 ms
Running condition:
  Thread number is: {threads}
  Frame count   is: 200
Perf result:
  Frame totally latency is: 1000.000000 ms
  Average    latency    is: 5.000000 ms
  Frame      rate       is: 199.000000 FPS
"""


def profiler_log(threads=1, parts="processor_latency", model="net"):
    def times(**by_name):
        return {
            name: {"avg_time": ms, "max_time": 9, "min_time": 0} for name, ms in by_name.items()
        }

    conditions = {"model_name": model, "thread_num": threads}
    head = {"perf_result": {"FPS": 199.0, "average_latency": 5.0}, "running_condition": conditions}
    nodes = times(BPU_net_subgraph_0=1.75, BPU_net_subgraph_1=0.25, Softmax_soft=2.0)
    nodes |= times(Dequantize_first_HzDequantize=0.5, net_subgraph_0_output_layout_convert=0.25)
    totals = times(BPU_inference_time_cost=2.0, CPU_inference_time_cost=2.75)
    rest = {"model_latency": nodes, parts: totals}
    return f"{json.dumps(head, indent=2)}\n***\n{json.dumps(rest, indent=2)}\n"
