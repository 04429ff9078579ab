// Prints what onnxruntime's C++ wrapper gives on the models in the working folder.
#include <cpu_provider_factory.h>
#include <onnxruntime_cxx_api.h>

#include <future>
#include <iostream>

static void show(const Ort::Value &value)
{
    const auto info = value.GetTensorTypeAndShapeInfo();
    std::cout << "type " << info.GetElementType() << " shape";
    for (int64_t size : info.GetShape())
        std::cout << ' ' << size;
    for (size_t i = 0; i < info.GetElementCount(); i++)
        if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
            std::cout << " '" << value.GetStringTensorElement(i) << "'";
        else
            std::cout << ' ' << value.GetTensorData<float>()[i];
    std::cout << '\n';
}

static void describe(const Ort::Session &session)
{
    Ort::AllocatorWithDefaultOptions allocator;
    for (const std::string &name : session.GetOutputNames())
        std::cout << name << '\n';
    const Ort::TypeInfo type = session.GetInputTypeInfo(0);
    for (const char *name : type.GetTensorTypeAndShapeInfo().GetSymbolicDimensions())
        std::cout << "dimension '" << name << "'\n";
    const Ort::ModelMetadata metadata = session.GetModelMetadata();
    std::cout << metadata.GetProducerNameAllocated(allocator).get() << '\n';
    for (const auto &key : metadata.GetCustomMetadataMapKeysAllocated(allocator))
        std::cout << metadata.LookupCustomMetadataMapAllocated(key.get(), allocator).get() << '\n';
}

int main()
{
    Ort::ThreadingOptions threading;
    threading.SetGlobalIntraOpNumThreads(2).SetGlobalInterOpNumThreads(1).SetGlobalSpinControl(0);
    Ort::Env env(threading, ORT_LOGGING_LEVEL_FATAL, "tour");
    env.DisableTelemetryEvents();
    const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    env.CreateAndRegisterAllocator(cpu, Ort::ArenaCfg(0, -1, -1, -1));
    for (const Ort::ConstEpDevice &device : env.GetEpDevices())
        std::cout << device.EpName() << ' ' << device.Device().Type() << '\n';

    Ort::SessionOptions options;
    options.DisablePerSessionThreads().SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetLogId("id");
    options.DisableCpuMemArena().SetExecutionMode(ORT_SEQUENTIAL).AddConfigEntry("a", "b");
    Ort::ThrowOnError(OrtSessionOptionsAppendExecutionProvider_CPU(options, 1));
    std::cout << options.Clone().GetConfigEntry("a") << '\n';
    try {
        options.AppendExecutionProvider_CUDA(OrtCUDAProviderOptions{});
    } catch (const Ort::Exception &) {
        std::cout << "no CUDA\n";
    }

    Ort::Session session(env, "plain.onnx", options);
    describe(session);
    std::vector<float> data{1, 2, 3, 4};
    const int64_t shape[]{2, 2};
    const auto x = Ort::Value::CreateTensor(cpu, data.data(), data.size(), shape, 2);
    const char *inputs[]{"x"}, *outputs[]{"z", "y"};
    for (const Ort::Value &value : session.Run(Ort::RunOptions{nullptr}, inputs, &x, 1, outputs, 2))
        show(value);

    Ort::IoBinding binding(session);
    binding.BindInput("x", x);
    binding.BindOutput("y", cpu);
    session.Run(Ort::RunOptions{}, binding);
    binding.SynchronizeOutputs();
    std::cout << binding.GetOutputNames()[0] << '\n';
    show(binding.GetOutputValues()[0]);

    std::promise<bool> done;
    Ort::Value result{nullptr};
    const Ort::RunOptions run_options;
    const auto finish = [](void *user, OrtValue **, size_t count, OrtStatus *status) {
        static_cast<std::promise<bool> *>(user)->set_value(Ort::Status(status).IsOK() && count == 1);
    };
    session.RunAsync(run_options, inputs, &x, 1, outputs, &result, 1, finish, &done);
    std::cout << done.get_future().get() << '\n';
    show(result);

    const Ort::Allocator allocator(session, cpu);
    auto words = Ort::Value::CreateTensor(allocator, shape, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
    words.FillStringTensorElement("Word", 1);
    show(Ort::Session(env, "text.onnx", options).Run({}, inputs, &words, 1, outputs + 1, 1)[0]);

    const auto maps = Ort::Session(env, "zip.onnx", options).Run({}, inputs, &x, 1, outputs + 1, 1);
    for (size_t i = 0; i < 2 * maps[0].GetCount(); i++)
        show(maps[0].GetValue(i / 2, allocator).GetValue(i % 2, allocator));
    try {
        Ort::Session(env, "absent.onnx", options);
    } catch (const Ort::Exception &error) {
        std::cout << "code " << error.GetOrtErrorCode() << '\n';
    }
}
