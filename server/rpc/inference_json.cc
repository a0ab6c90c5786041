#include "server/rpc/inference_json.h"

#include <simdjson.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "core/data/status.h"
#include "server/rpc/tensors.h"

namespace learnd {
namespace {

using Element = simdjson::dom::element;
using Input = inference::ModelInferRequest::InferInputTensor;
using Json = nlohmann::ordered_json;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

// Null counts as absent, since many clients write an unset field so.
template <class T>
absl::StatusOr<std::optional<T>> Optional(Element object, const char* key, const char* kind) {
  Element member;
  if (object[key].get(member) != simdjson::SUCCESS || member.is_null()) return std::nullopt;
  if (T value; member.get(value) == simdjson::SUCCESS) return value;
  return Invalid(Quoted(key), " must be ", kind);
}

template <class T>
absl::StatusOr<T> Required(Element object, const char* key, const char* kind) {
  ASSIGN_OR_RETURN(const std::optional<T> value, Optional<T>(object, key, kind));
  if (value) return *value;
  return Invalid("expected an object with ", Quoted(key), ", which is ", kind);
}

absl::Status ReadParameters(Element object, Parameters& parameters) {
  ASSIGN_OR_RETURN(const auto given,
                   Optional<simdjson::dom::object>(object, "parameters", "an object"));
  if (!given) return absl::OkStatus();
  for (const auto [key, value] : *given) {
    inference::InferParameter& parameter = parameters[std::string(key)];
    if (value.is_bool()) {
      parameter.set_bool_param(value.get_bool().value_unsafe());
    } else if (value.is_int64()) {
      parameter.set_int64_param(value.get_int64().value_unsafe());
    } else if (value.is_number()) {
      parameter.set_double_param(value.get_double().value_unsafe());
    } else if (value.is_string()) {
      parameter.set_string_param(std::string(value.get_string().value_unsafe()));
    }
  }
  return absl::OkStatus();
}

// Each of these appends a value to raw contents, or gives false if it is of the wrong kind.
using Appender = bool (*)(Element value, std::string& raw);

template <class T, class Parsed = T>
bool AppendNumber(Element value, std::string& raw) {
  Parsed parsed{};
  if constexpr (std::is_floating_point_v<T>) parsed = NAN;
  if (!(std::is_floating_point_v<T> && value.is_null()) && value.get(parsed) != simdjson::SUCCESS)
    return false;
  const auto stored = static_cast<T>(parsed);
  raw.append(reinterpret_cast<const char*>(&stored), sizeof(stored));
  return true;
}

bool AppendText(Element value, std::string& raw) {
  std::string_view text;
  if (!value.is_null() && value.get(text) != simdjson::SUCCESS) return false;
  AppendRawBytes({text.data(), text.size()}, raw);
  return true;
}

// JSON's numbers have no size, so a narrow type is read as the widest of its kind.
Appender WidenType(Input& tensor) {
  const std::string type = tensor.datatype();
  const auto as = [&](const char* wide, Appender append) {
    tensor.set_datatype(wide);
    return append;
  };
  if (type == "FP16" || type == "FP32") return as("FP32", AppendNumber<float, double>);
  if (type == "FP64") return AppendNumber<double>;
  if (type == "BOOL") return AppendNumber<bool>;
  if (type == "BYTES") return AppendText;
  for (const char* bits : {"8", "16", "32", "64"}) {
    if (type == absl::StrCat("INT", bits)) return as("INT64", AppendNumber<int64_t>);
    if (type == absl::StrCat("UINT", bits)) return as("UINT64", AppendNumber<uint64_t>);
  }
  return [](Element, std::string&) { return true; };  // DecodeTensors names the bad type.
}

absl::Status Flatten(simdjson::dom::array data, const Input& tensor, int depth, Appender append,
                     std::string& raw) {
  int64_t count = 0;
  int64_t lists = 0;
  for (const Element value : data) {
    ++count;
    if (value.is_array()) {
      ++lists;
      RETURN_IF_ERROR(Flatten(value.get_array().value_unsafe(), tensor, depth + 1, append, raw));
    } else if (!append(value, raw)) {
      return Invalid(Quoted(simdjson::minify(value)), " is not a value of its datatype");
    }
  }
  const bool flat = depth == 0 && lists == 0;
  const bool follows_shape = depth < tensor.shape_size() && count == tensor.shape(depth) &&
                             lists == (depth + 1 < tensor.shape_size() ? count : 0);
  return flat || follows_shape ? absl::OkStatus()
                               : Invalid("its data must be flat, or nested as its shape is");
}

absl::Status ReadInput(Element object, absl::string_view& binary, Input& tensor, std::string& raw) {
  ASSIGN_OR_RETURN(const auto type, Required<std::string_view>(object, "datatype", "a string"));
  tensor.set_datatype(std::string(type));
  ASSIGN_OR_RETURN(const auto shape, Required<simdjson::dom::array>(object, "shape", "a list"));
  for (const Element length : shape) {
    if (!length.is_int64()) return Invalid("its shape must be whole numbers");
    tensor.add_shape(length.get_int64().value_unsafe());
  }
  ASSIGN_OR_RETURN(const auto parameters, Optional<Element>(object, "parameters", "an object"));
  if (parameters) {
    ASSIGN_OR_RETURN(const auto size,
                     Optional<uint64_t>(*parameters, "binary_data_size", "a size"));
    if (size && *size > binary.size()) {
      return Invalid("its binary_data_size is ", *size, ", but only ", binary.size(),
                     " bytes are left after Inference-Header-Content-Length");
    }
    if (size) {
      raw.assign(binary.data(), *size);
      binary.remove_prefix(*size);
      return absl::OkStatus();
    }
  }
  ASSIGN_OR_RETURN(const auto data, Required<simdjson::dom::array>(object, "data", "a list"));
  return Flatten(data, tensor, 0, WidenType(tensor), raw);
}

std::optional<bool> Switch(const Parameters& parameters, const std::string& name) {
  const auto found = parameters.find(name);
  return found == parameters.end() ? std::nullopt : std::optional(found->second.bool_param());
}

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class Tensor>
Json Heading(const Tensor& tensor) {
  return {{"name", tensor.name()},
          {"datatype", tensor.datatype()},
          {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())}};
}

// The server's outputs are all BYTES or FP64.
Json Data(const std::string& datatype, const std::string& raw) {
  if (datatype == "BYTES") return *SplitRawBytes(raw);
  const std::span values(reinterpret_cast<const double*>(raw.data()), raw.size() / sizeof(double));
  return Json::array_t(std::from_range, values);
}

}  // namespace

absl::StatusOr<inference::ModelInferRequest> DecodeInferJson(absl::string_view json,
                                                             absl::string_view binary) {
  simdjson::dom::parser parser;
  Element root;
  if (const auto error = parser.parse(json.data(), json.size()).get(root)) {
    return Invalid("the body is not JSON (", simdjson::error_message(error), ")",
                   absl::StrContains(json, "NaN") ? "; write a missing number as null" : "");
  }
  inference::ModelInferRequest request;
  ASSIGN_OR_RETURN(const auto id, Optional<std::string_view>(root, "id", "a string"));
  request.set_id(std::string(id.value_or("")));
  RETURN_IF_ERROR(ReadParameters(root, *request.mutable_parameters()));

  ASSIGN_OR_RETURN(const auto inputs, Required<simdjson::dom::array>(root, "inputs", "a list"));
  for (const Element object : inputs) {
    ASSIGN_OR_RETURN(const auto name, Required<std::string_view>(object, "name", "a string"));
    Input& tensor = *request.add_inputs();
    tensor.set_name(std::string(name));
    const absl::Status read = ReadInput(object, binary, tensor, *request.add_raw_input_contents());
    if (!read.ok()) return WithContext("input " + Quoted(tensor.name()), read);
  }
  if (!binary.empty()) return Invalid(binary.size(), " bytes of the body belong to no input");

  ASSIGN_OR_RETURN(const auto outputs, Optional<simdjson::dom::array>(root, "outputs", "a list"));
  if (!outputs) return request;
  for (const Element object : *outputs) {
    ASSIGN_OR_RETURN(const auto name, Required<std::string_view>(object, "name", "a string"));
    auto& output = *request.add_outputs();
    output.set_name(std::string(name));
    RETURN_IF_ERROR(ReadParameters(object, *output.mutable_parameters()));
  }
  return request;
}

std::string EncodeInferJson(const inference::ModelInferRequest& request,
                            const inference::ModelInferResponse& response, std::string& binary) {
  Json json = {{"model_name", response.model_name()}};
  if (!response.model_version().empty()) json["model_version"] = response.model_version();
  if (!response.id().empty()) json["id"] = response.id();
  for (const auto& [name, value] : response.parameters())
    json["parameters"][name] = value.int64_param();
  Json& outputs = json["outputs"] = Json::array();
  const bool all_binary = Switch(request.parameters(), "binary_data_output").value_or(false);
  for (int i = 0; i < response.raw_output_contents_size(); ++i) {
    const std::string& raw = response.raw_output_contents(i);
    Json& output = outputs.emplace_back(Heading(response.outputs(i)));
    const std::optional<bool> own = request.outputs().empty()
                                        ? std::nullopt
                                        : Switch(request.outputs(i).parameters(), "binary_data");
    if (own.value_or(all_binary)) {
      output["parameters"]["binary_data_size"] = raw.size();
      binary += raw;
    } else {
      output["data"] = Data(response.outputs(i).datatype(), raw);
    }
  }
  return Dump(json);
}

std::string EncodeJson(const inference::ServerMetadataResponse& response) {
  const auto& extensions = response.extensions();
  return Dump({{"name", response.name()},
               {"version", response.version()},
               {"extensions", Json::array_t(extensions.begin(), extensions.end())}});
}

std::string EncodeJson(const inference::ModelMetadataResponse& response) {
  const auto headings = [](const auto& tensors) {
    Json list = Json::array();
    for (const auto& tensor : tensors) list.push_back(Heading(tensor));
    return list;
  };
  return Dump({{"name", response.name()},
               {"versions", Json::array_t(response.versions().begin(), response.versions().end())},
               {"platform", response.platform()},
               {"inputs", headings(response.inputs())},
               {"outputs", headings(response.outputs())}});
}

}  // namespace learnd
