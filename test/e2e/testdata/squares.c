// Squares the numbers below 1000 on the first OpenCL CPU device, and prints their sum.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1000, MAX_PLATFORMS = 8 };

static const char *source =
    "kernel void square(global int *out) { int i = get_global_id(0); out[i] = i * i; }";

static void check(cl_int status, const char *step) {
  if (status != CL_SUCCESS) {
    fprintf(stderr, "%s: OpenCL error %d\n", step, status);
    exit(1);
  }
}

static cl_device_id find_device(void) {
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint count;
  check(clGetPlatformIDs(MAX_PLATFORMS, platforms, &count), "no device");
  cl_device_id device;
  cl_int status = CL_DEVICE_NOT_FOUND;
  for (cl_uint i = 0; i < count && i < MAX_PLATFORMS && status != CL_SUCCESS; i++)
    status = clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL);
  check(status, "no device");
  return device;
}

int main(void) {
  cl_device_id device = find_device();
  cl_int status, squares[COUNT];
  size_t count = COUNT;

  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  check(status, "context");
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
  check(status, "queue");
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  check(status, "source");
  check(clBuildProgram(program, 1, &device, NULL, NULL, NULL), "build");
  cl_kernel kernel = clCreateKernel(program, "square", &status);
  check(status, "kernel");
  cl_mem buffer = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof squares, NULL, &status);
  check(status, "buffer");
  check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer), "argument");
  check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL), "run");
  check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof squares, squares, 0, NULL, NULL), "read");

  long sum = 0;
  for (int i = 0; i < COUNT; i++) sum += squares[i];
  printf("%ld\n", sum);
  return 0;
}
